// Layers, losses, optimisers and training loops, on top of <samewise/samewise.hpp>.
#pragma once

// Programs that were copied from examples/training rely on the first three.
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <samewise/cpp/nn/layers.hpp>
#include <samewise/cpp/nn/losses.hpp>
#include <samewise/cpp/nn/recurrent.hpp>
#include <samewise/cpp/nn/trainer.hpp>
#include <samewise/samewise.hpp>
