// Layers, losses, optimisers and training loops, on top of <samewise/samewise.hpp>.
#pragma once

#include <samewise/cpp/nn/layers.hpp>
#include <samewise/cpp/nn/losses.hpp>
#include <samewise/cpp/nn/recurrent.hpp>
#include <samewise/cpp/nn/trainer.hpp>
#include <samewise/samewise.hpp>
