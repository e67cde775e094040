// What the training examples share: their flags, their reports, and a source of random data.
#pragma once

#include <samewise/nn.hpp>

namespace example {

namespace sw = samewise;
namespace nn = samewise::nn;

struct Program {
  const char* about;
  int64_t batch;
  int64_t small_batch;
  int64_t split = 1;  // The most devices that share a batch, unless --split says otherwise.
  bool has_several_models = false;  // So the first to run uses only a part of a checkpoint.
};

struct Figure {
  const char* name;
  sw::Tensor value;
};

class Session {
 public:
  Session(const Program& program, int argc, char** argv);

  // Compiles the step for these inputs, if that is still to do, and notes the time that it took.
  void prepare(const nn::Trainer& trainer, const sw::Tensors& inputs);
  // Ends a step, and prints its line. The first figure is the loss.
  void report(const std::vector<Figure>& figures);
  // Writes the files that the flags ask for.
  void finish() const;

  // For one thread at a time. The bounds are `low` and, just outside, `high`.
  double random(double low, double high);
  int64_t random_index(int64_t count);
  sw::Tensor tensor(const sw::Shape& shape, const std::vector<double>& numbers) const {
    return sw::Tensor::from_doubles(dtype, shape, numbers);
  }

  sw::Context context;
  nn::Weights weights;
  nn::Options options;
  int64_t steps = 100;
  int64_t batch = 0;
  bool is_small = false;
  sw_dtype dtype = SW_F32;

 private:
  void take_flag(int flag, const std::string& value, std::string& backends);
  void open_devices(const std::string& backends, int64_t most_split);
  void record(const nn::Trainer& trainer, const sw::Tensors& inputs);

  uint64_t seed_ = 0;
  uint64_t random_state_ = 0;
  std::string json_path_, load_path_, save_path_, record_folder_;
  int64_t recorded_ = 0;
  double compile_seconds_ = 0;
  double step_began_ = 0;
  std::vector<double> losses_;
};

// The whole of `main`. Gives 0; 1 if the loss is no longer finite; or 2 for any other failure.
int run(int argc, char** argv, const Program& program, void (*train)(Session&));

}  // namespace example
