// What the backend needs of a machine. Each failure is SW_UNAVAILABLE, with its own message.
#pragma once

#include <string>

namespace samewise::cuda {

// Checks the driver and the libraries, and counts the cards.
int count_cards();

struct CardFacts {
  std::string description;
  int multiprocessors;
  int major;  // Of the compute capability.
};

CardFacts check_card(int index);

}  // namespace samewise::cuda
