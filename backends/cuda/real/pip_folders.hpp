// Finding the libraries that pip installed, which are on no search path of the loader.
#pragma once

#include <string>
#include <vector>

namespace samewise::cuda::platform {

// Where that path, relative to a site-packages folder, exists. The likeliest folder comes first:
// the one that holds this plugin, the running program's, those of the PATH's entries, the user's.
std::vector<std::string> files_of_pip(const std::string& relative);

}  // namespace samewise::cuda::platform
