// Everything for writing a backend in C++. It is all inline, over <samewise/plugin.h>.
#pragma once

#include <samewise/sdk/backend.hpp>
#include <samewise/sdk/host.hpp>
#include <samewise/sdk/layout.hpp>
#include <samewise/sdk/memory.hpp>
#include <samewise/sdk/node.hpp>
#include <samewise/sdk/profile.hpp>
#include <samewise/sdk/workspace.hpp>
