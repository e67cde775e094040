// What the backend needs of a machine. Each failure is SW_UNAVAILABLE, with its own message.
#pragma once

#include <string>

namespace samewise::cuda {

// Checks the driver and the libraries, and counts the cards.
int count_cards();

struct CardProperties {
  std::string description;
  int multiprocessors;
  int major;  // Of the compute capability.
};

CardProperties check_card(int index);

}  // namespace samewise::cuda
