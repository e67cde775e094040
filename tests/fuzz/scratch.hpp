// The files through which an input reaches a reader that takes a path.
#pragma once

#include <string>

namespace samewise::fuzz {

// Gives the path. All are in one temporary folder, which goes when the process exits.
std::string scratch_file(const std::string& name, std::string_view content);

// Empty if it cannot be read.
std::string file_content(const std::string& path);

}  // namespace samewise::fuzz
