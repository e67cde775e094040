// Ctrl-C, and what else the process must set up to fail cleanly.
#pragma once

namespace samewise::cli {

// Turns a file that passes its size limit, and a closed stdout, into errors like any other.
void prepare_process();

// From now on SIGINT and SIGTERM only ask the work to stop. One more, two seconds later, ends it.
void catch_interruptions();
void stop_catching_interruptions();
bool was_interrupted();
// Ends the process as that signal would have, so that a calling script stops too.
void die_of_interruption();

}  // namespace samewise::cli
