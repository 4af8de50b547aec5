#include "tune/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "base/parallel.hpp"
#include "base/stopwatch.hpp"
#include "tune/expected.hpp"

namespace ferrule {
namespace {

/// In a model a weight comes from memory, so calls take turns among copies that overflow the last cache.
constexpr int64_t rotated_bytes = 64 << 20;
constexpr int64_t most_copies = 48;
/// Bounds the size of a recording.
constexpr int calls_at_once = 128;

/// SplitMix64's output for this state.
uint64_t scrambled(uint64_t x) {
  x = (x + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// Floats are uniform within `scale` of 0, and integers fill eight bits.
Tensor random_tensor(DType dtype, int64_t size, uint64_t seed, double scale) {
  // Blocks are drawn from one pool, each at a place of its own, so a huge tensor costs a copy.
  constexpr int64_t block = 4093;
  std::vector<double> pool(std::min<int64_t>(size + block, 1 << 18));
  for (size_t i = 0; i < pool.size(); ++i) {
    const double unit = static_cast<double>(scrambled(seed << 32 | i) >> 11) * 0x1p-53;
    pool[i] = is_float(dtype) ? (2 * unit - 1) * scale
                              : std::floor(256 * unit) - (is_unsigned_integer(dtype) ? 0 : 128);
  }
  const Tensor source = Tensor::from_reals(dtype, {std::ssize(pool)}, pool);
  Tensor tensor(dtype, {size});
  parallel_for((size + block - 1) / block, 64, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto from = static_cast<int64_t>(scrambled(~seed << 32 ^ i) % (pool.size() - block + 1));
      std::memcpy(tensor.data() + byte_size(dtype, i * block), source.data() + byte_size(dtype, from),
                  byte_size(dtype, std::min(block, size - i * block)));
    }
  });
  return tensor;
}

/// The weights of a PackedProblem, within about `scale` of 0.
Tensor random_table(const WeightFormat& format, int64_t words, uint64_t seed, double scale) {
  const int64_t groups = words / format.words();
  const auto middle = static_cast<float>(format.middle());
  const Tensor table(DType::U32, {words}, random_tensor(DType::U8, 4 * words, seed, 1).storage());
  const Tensor scales = random_tensor(format.scale, groups, seed + 1, scale / middle).cast(DType::F32);
  for (int64_t i = 0; i < groups; ++i) {
    const float steps = format.symmetric ? 0 : static_cast<float>(scrambled(i) % 7) - 4;
    const float zero = middle + steps * (is_float(format.zero) && steps < 0 ? 0.5F : 1);
    WeightGroup(format, table, i).set_factors(scales.data<float>()[i], zero);
  }
  return table;
}

/// The type of each input, as a flat buffer that holds all that is read of it.
Types input_types(const Contraction& contraction) {
  Types types;
  for (const View* view : contraction.operands) {
    Dim end = view->offset + 1;
    for (int axis = 0; axis < view->rank(); ++axis)
      end += max((view->shape[axis] - 1) * view->strides[axis], 0);
    types.push_back({view->dtype, {product(view->shape) == 0 ? 0 : end}});
  }
  if (const auto* packed = contraction.problem.as<PackedProblem>()) {
    const Dims& shape = packed->product.b.shape;
    types[1] = {DType::U32, {ceil_div(shape[0], packed->format.group) * shape[1] * packed->format.words()}};
  }
  for (const Region* region : {contraction.epilogue, contraction.prologue}) {
    if (region == nullptr) continue;
    for (const Instruction& load : region->body) {
      if (load.code != Code::Load) continue;
      types.resize(std::max<size_t>(types.size(), load.slot + 1), {DType::F32, {0}});
      types[load.slot] = {load.dtype, {max(types[load.slot].size(), load.index.bounds().max + 1)}};
    }
  }
  return types;
}

/// All of them, or the corners, where padding and partial tiles meet, and then a seeded scatter.
Ints choose_positions(const Shape& shape, int64_t wanted) {
  const int64_t size = element_count(shape);
  Ints positions(std::min(size, wanted));
  std::iota(positions.begin(), positions.end(), 0);
  if (wanted >= size) return positions;
  const Ints strides = dense_strides(shape);
  const int64_t corners = int64_t{1} << std::min<size_t>(shape.size(), 6);
  for (int64_t i = 0; i < wanted; ++i) {
    positions[i] = i < corners ? 0 : static_cast<int64_t>(scrambled(i) % size);
    for (size_t axis = 0; i < corners && axis < shape.size(); ++axis)
      positions[i] += (i >> axis & 1) * (shape[axis] - 1) * strides[axis];
  }
  return positions;
}

/// Values that `dtype` cannot hold count as its largest, and it rounds the tiniest in steps of a fixed size.
Trial::Errors errors_between(const std::vector<double>& actual, const std::vector<double>& expected,
                             DType dtype) {
  const double most = is_float(dtype) ? largest_finite(dtype) : HUGE_VAL;
  // About the smallest normal number.
  double largest = 4 / std::min(most, std::numeric_limits<double>::max());
  double squares = 0, worst = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double got = std::clamp(actual[i], -most, most), wanted = std::clamp(expected[i], -most, most);
    squares += (got - wanted) * (got - wanted);
    worst = std::max(worst, std::abs(got - wanted));
    largest = std::max({largest, std::abs(got), std::abs(wanted)});
  }
  const double rms = std::sqrt(squares / static_cast<double>(std::max<size_t>(actual.size(), 1))) / largest;
  return {rms, std::isnan(rms) ? rms : worst / largest, std::ssize(actual)};
}

/// Errors are relative to the largest result, which among a few may be a sum that has cancelled by chance.
/// Then the data is drawn several times, and the draw with the largest result is kept.
Tensors complete_inputs(const Contraction& contraction, Tensors given) {
  const Types types = input_types(contraction);
  given.resize(types.size());
  const auto draw = [&](uint64_t number) {
    Tensors inputs;
    for (size_t slot = 0; slot < types.size(); ++slot) {
      const int64_t size = types[slot].size().value();
      // Keeps sums near 1, where every activation has a slope and no narrow float overflows.
      const double scale = slot == 1 ? 2 / std::sqrt(contraction.depth()) : 1;
      const Tensor& tensor = given[slot];
      FERRULE_ASSERT(tensor.size() == 0 || (tensor.size() >= size && tensor.dtype() == types[slot].dtype));
      const auto* packed = slot == 1 ? contraction.problem.as<PackedProblem>() : nullptr;
      inputs.push_back(tensor.size() > 0 ? tensor.reshaped({tensor.size()})
                       : packed          ? random_table(packed->format, size, number << 8 | 128, scale)
                                         : random_tensor(types[slot].dtype, size, number << 8 | slot, scale));
    }
    return inputs;
  };
  constexpr int64_t few = 16, draws = 6;
  if (element_count(contraction.shape) > few) return draw(0);
  Tensors best;
  double largest = -1;
  for (int number = 0; number < draws; ++number) {
    const Tensors inputs = draw(number);
    for (const double value :
         expected_at(contraction, inputs, choose_positions(contraction.shape, few)).values) {
      if (std::abs(value) <= largest) continue;
      largest = std::abs(value);
      best = inputs;
    }
  }
  return best;
}

}  // namespace

struct Trial::State {
  using Memory = std::shared_ptr<void>;

  State(Problem sized, Target& owner)
      : problem(std::move(sized)),
        target(owner),
        queue(owner.device().create_queue()),
        output_type(contraction.epilogue->body.back().dtype),
        output_bytes(byte_size(output_type, contraction.epilogue->body.back().index.bounds().max + 1)),
        output(owner.device().allocate(output_bytes)) {}

  Memory on_device(const Tensor& tensor) const {
    Memory memory = target.device().allocate(tensor.bytes());
    queue->upload(memory.get(), tensor.data(), tensor.bytes());
    return memory;
  }

  /// The copies of an input in the form that the launch wants.
  const std::vector<Memory>& copies_of(int slot) {
    const bool is_weight = slot < 2 && contraction.operands[slot]->is_constant;
    const std::optional<Packing> packing = is_weight ? launch->packing(slot) : std::nullopt;
    auto& [key, copies] = forms[slot];
    if (!copies.empty() && key == (packing ? packing->key : "")) return copies;
    Tensor value = inputs[slot];
    if (packing) {
      value = Tensor(DType::U8, {packing->bytes});
      packing->pack(inputs[slot], value.data());
    }
    key = packing ? packing->key : "";
    copies.clear();
    const int64_t count =
        is_weight ? std::min(rotated_bytes / std::max<int64_t>(value.bytes(), 1) + 1, most_copies) : 1;
    while (std::ssize(copies) < count) copies.push_back(on_device(value));
    return copies;
  }

  void issue(int calls) {
    void* const result = output.get();
    for (int call = 0; call < calls; ++call, ++turn) {
      for (size_t slot = 0; slot < forms.size(); ++slot)
        addresses[slot] = forms[slot].second[turn % forms[slot].second.size()].get();
      launch->issue(*queue, {addresses, {&result, 1}, workspace.get(), nullptr});
    }
  }

  void run(int calls) {
    if (calls > 0) queue->record([this, calls] { issue(calls); })();
    queue->synchronize();
  }

  /// Runs with every bit of these elements set, which is NaN in a float, and reads them back.
  Tensor sample_output(const Ints& offsets) {
    const int64_t width = byte_size(output_type);
    // One transfer costs about as much as 100 KB of a larger one.
    const bool one_by_one = std::ssize(offsets) * 100'000 < output_bytes;
    const Tensor staged(output_type, {one_by_one ? 1 : output_bytes / width});
    std::memset(staged.data(), 0xff, staged.bytes());
    auto* const device = static_cast<std::byte*>(output.get());
    for (const int64_t offset : one_by_one ? offsets : Ints{0})
      queue->upload(device + offset * width, staged.data(), staged.bytes());
    run(1);

    Tensor samples(output_type, {std::ssize(offsets)});
    if (!one_by_one) queue->download(staged.data(), device, output_bytes);
    for (int64_t i = 0; i < samples.size(); ++i) {
      if (one_by_one) queue->download(staged.data(), device + offsets[i] * width, width);
      std::memcpy(samples.data() + i * width, staged.data() + (one_by_one ? 0 : offsets[i] * width), width);
    }
    return samples;
  }

  Problem problem;
  Contraction contraction{problem};
  Target& target;
  std::unique_ptr<Queue> queue;
  DType output_type;
  int64_t output_bytes;
  Memory output, workspace;
  int64_t workspace_bytes = -1;
  Tensors inputs;
  /// For each input: the key of its packing, and its copies on the device.
  std::vector<std::pair<std::string, std::vector<Memory>>> forms;
  std::vector<void*> addresses;
  size_t turn = 0;
  /// By the number of positions asked for.
  std::map<int64_t, Expected> expected;
  std::unique_ptr<Kernel> kernel;
  std::unique_ptr<Launch> launch;
};

Trial::Trial(const Problem& problem, Target& target, Tensors given)
    : state_(std::make_unique<State>(problem, target)) {
  state_->inputs = complete_inputs(state_->contraction, std::move(given));
  state_->forms.resize(state_->inputs.size());
  state_->addresses.resize(state_->inputs.size());
}

Trial::~Trial() = default;

const Launch& Trial::prepare(const Solver& solver, const std::string& configuration) {
  State& state = *state_;
  state.queue->synchronize();
  state.launch.reset();
  state.kernel = solver.build(state.problem, configuration);
  state.target.finish_builds();
  state.launch = state.kernel->bind({});
  if (const int64_t wanted = state.launch->workspace_bytes(); wanted > state.workspace_bytes) {
    state.workspace.reset();
    state.workspace_bytes = -1;
    try {
      state.workspace = state.target.device().allocate(wanted);
    } catch (const RunError&) {
      fail<Declined>("there is no memory for its workspace of {} bytes", wanted);
    }
    state.workspace_bytes = wanted;
  }
  for (int slot = 0; slot < std::ssize(state.inputs); ++slot) state.copies_of(slot);
  return *state.launch;
}

Trial::Errors Trial::check(double operations) {
  State& state = *state_;
  constexpr double fewest_samples = 96;
  const auto wanted =
      static_cast<int64_t>(std::clamp(operations / 2 / state.contraction.depth(), fewest_samples, 0x1p62));
  if (!state.expected.contains(wanted)) {
    state.expected[wanted] =
        expected_at(state.contraction, state.inputs, choose_positions(state.contraction.shape, wanted));
  }
  const Expected& expected = state.expected.at(wanted);
  return errors_between(state.sample_output(expected.offsets).to_reals(), expected.values, state.output_type);
}

double Trial::time(int cold, int hot) {
  State& state = *state_;
  for (int done = 0; done < cold; done += calls_at_once) state.run(std::min(calls_at_once, cold - done));
  const auto record = [&](int calls) { return state.queue->record([&state, calls] { state.issue(calls); }); };
  const std::function<void()> many = record(hot < calls_at_once ? 0 : calls_at_once);
  const std::function<void()> rest = record(hot % calls_at_once);
  state.queue->synchronize();
  const Stopwatch watch;
  for (int i = 0; i < hot / calls_at_once; ++i) many();
  rest();
  state.queue->synchronize();
  return watch.milliseconds() / hot;
}

const Tensor& Trial::input(int slot) const { return state_->inputs.at(slot); }

Tensor Trial::output() {
  Tensor tensor(state_->output_type, {state_->output_bytes / byte_size(state_->output_type)});
  state_->queue->download(tensor.data(), state_->output.get(), tensor.bytes());
  return tensor;
}

}  // namespace ferrule
