#include "harness.hpp"

using namespace samewise;
using namespace samewise::testing;

namespace {

// Runs with input 0 donated to output 0, checks the values, and counts core's own copies.
int copies_with_donation(const Trial& t) {
  const Numbers expected = t.expected();
  Ints donations(t.graph.info().output_count, -1);
  donations[0] = 0;
  const Executable executable(context(), t.graph, {.devices = {onednn()}, .donations = donations});
  int copies = 0;
  const Stream stream(2, {}, [&](const sw_timing& timing) { copies += *timing.device == 0; });
  Numbers found;
  for (const Tensor& output : executable.run(stream, t.inputs)) {
    for (const double number : output.to_doubles()) found.push_back(number);
  }
  CHECK(same(found, expected));
  return copies;
}

}  // namespace

TEST_CASE("a weight that is updated after its last use is overwritten where it lies") {
  Trial t;
  const Value w = t.input({64, 64});
  t.output(w - matmul(t.input({64, 64}), w) * 2);
  CHECK(copies_with_donation(t) == 0);
}

TEST_CASE("a cache is updated where it lies, and may then be read") {
  Trial t;
  const Value cache = t.input({2, 8, 4});
  Value updated;
  SECTION("by a slice") {
    updated =
        apply(SW_OP_UPDATE_SLICE, {cache, t.input({2, 1, 4}), t.input({3}, {0, 5, 0}, SW_I64)});
  }
  SECTION("by a scatter") {
    updated = apply(SW_OP_SCATTER, {cache, t.input({2, 1}, {5, 2}, SW_I64), t.input({2, 1, 4})},
                    {{"axis", 1},
                     {"batch_dims", 1},
                     {"reduction", SW_REDUCE_REPLACE},
                     {"out_of_range", SW_INDEX_DROP}});
  }
  t.output(updated);
  t.output(updated * 2);
  CHECK(copies_with_donation(t) == 0);
  t.compile();
  CHECK(notes().steps.size() == 2);
}

TEST_CASE("an input is not overwritten while a step may still read it") {
  Trial t;
  const Value w = t.input({64, 64});
  SECTION("the same step, in another order") { t.output(transpose(w, {1, 0}) + 1); }
  SECTION("a product") { t.output(matmul(w, t.input({64, 64}))); }
  SECTION("its own update") {
    t.output(apply(SW_OP_UPDATE_SLICE, {w, slice(w, 0, 0, 40), t.input({2}, {9, 0}, SW_I64)}));
  }
  SECTION("a later step") {
    const Value updated = w + 1;
    t.output(updated);
    t.output(matmul(updated, w));
  }
  SECTION("a second start, after a NaN") {
    const Value updated = w + 1;
    t.output(updated);
    t.output(relu(matmul(t.input({64, 64}, Numbers(64UL * 64, NAN)), updated)));
  }
  copies_with_donation(t);
}
