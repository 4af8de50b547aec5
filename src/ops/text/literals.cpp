#include "ops/text/literals.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ops/evaluate.hpp"
#include "ops/ops.hpp"
#include "ops/random_tensor.hpp"

namespace ferrule {
namespace {

/// Limits, since a few characters can ask for any amount of work. A list is as long as a rank, at most.
constexpr size_t longest_list = 32;
constexpr int64_t most_generated_elements = int64_t{1} << 22;

void check_length(size_t length) {
  if (length > longest_list) fail("a list has more than {} entries, which is the limit", longest_list);
}

template <class T>
T number_as(const std::string& text, std::string_view what) {
  const std::optional<T> value = parse_number<T>(text);
  if (!value) fail("{} is not a valid {}", text, what);
  return *value;
}

int64_t integer_element(const std::string& text, DType dtype) {
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  if (dtype == DType::U64) return static_cast<int64_t>(number_as<uint64_t>(text, name_of(dtype)));
  return number_as<int64_t>(text, name_of(dtype));
}

/// Finds each attribute's text first, since `fields` asks for them in its own order.
class AttributeReader : public Fields {
 public:
  AttributeReader(Tokens& tokens, LiteralReader& read) : tokens_(tokens), read_(read) {
    if (tokens.accept("[")) tokens.list("]", [&] { skip_attribute(); });
    end_ = tokens.position;
  }

  void finish(std::string_view op) {
    for (const Given& given : given_) {
      if (given.is_used) continue;
      fail("{} has no attribute {}; it has {}", op, given.name.empty() ? "for this value" : quote(given.name),
           known_.empty() ? "none" : join(known_));
    }
    tokens_.position = end_;
  }

  void operator()(std::string_view name, bool& value) override {
    read(name, [&] { value = read_choice(std::array<std::string_view, 2>{"false", "true"}) != 0; });
  }
  void operator()(std::string_view name, int64_t& value) override {
    read(name, [&] { value = read_.integer(); });
  }
  void operator()(std::string_view name, double& value) override {
    read(name, [&] { value = read_.real(); });
  }
  void operator()(std::string_view name, Ints& value) override {
    read(name, [&] { value = read_.integers(); });
  }
  void operator()(std::string_view name, Dim& value) override {
    read(name, [&] { value = read_.dim(); });
  }
  void operator()(std::string_view name, Dims& value) override {
    read(name, [&] { value = read_.dims(); });
  }
  void operator()(std::string_view name, DType& value) override {
    read(name, [&] { value = read_.dtype(); });
  }
  void operator()(std::string_view name, Blob& value) override {
    read(name, [&] { value = Blob(read_.tensor()); });
  }
  void types(std::string_view name, Types& values) override {
    read(name, [&] { values = read_.types(); });
  }
  void body(std::string_view name, Body& value) override {
    read(name, [&] { value = read_.body(); });
  }
  void choice(std::string_view name, int& index, std::span<const std::string_view> names) override {
    read(name, [&] { index = read_choice(names); });
  }

 private:
  struct Given {
    /// Empty for an attribute that is known by its place.
    std::string name;
    size_t position = 0;
    bool is_used = false;
  };

  bool sees_end_of_attribute() const { return tokens_.sees(",") || tokens_.sees("]"); }

  void skip_attribute() {
    std::string name;
    if (tokens_.sees("=", 1)) {
      name = tokens_.take(Token::Kind::Word, "an attribute's name");
      tokens_.expect("=");
      if (std::ranges::count(given_, name, &Given::name) > 0) fail("{} is given twice", name);
    }
    given_.push_back({name, tokens_.position});
    for (int depth = 0; depth > 0 || !sees_end_of_attribute(); ++tokens_.position) {
      if (tokens_.peek().kind == Token::Kind::End) tokens_.expect("]");
      if (tokens_.sees("[") || tokens_.sees("(") || tokens_.sees("{")) ++depth;
      if (tokens_.sees("]") || tokens_.sees(")") || tokens_.sees("}")) --depth;
    }
  }

  void read(std::string_view name, const std::function<void()>& read_value) {
    const auto place = std::ssize(known_);
    known_.push_back(name);
    const bool is_by_place = place < std::ssize(given_) && given_[place].name.empty();
    const auto given = is_by_place ? given_.begin() + place : std::ranges::find(given_, name, &Given::name);
    if (given == given_.end()) return;
    given->is_used = true;
    tokens_.position = given->position;
    read_value();
    if (!sees_end_of_attribute()) tokens_.fail_expecting(format("the end of {}", name));
  }

  int read_choice(std::span<const std::string_view> names) {
    for (int i = 0; i < std::ssize(names); ++i) {
      if (tokens_.accept(names[i])) return i;
    }
    tokens_.fail_expecting("one of " + join(names));
  }

  Tokens& tokens_;
  LiteralReader& read_;
  std::vector<Given> given_;
  std::vector<std::string_view> known_;
  size_t end_ = 0;
};

}  // namespace

Tensor tensor_from_numbers(DType dtype, const Shape& shape, const std::vector<std::string>& numbers) {
  if (numbers.size() == 1 && element_count(shape) != 1) {
    return evaluate(Broadcast{to_dims(shape)},
                    {tensor_from_numbers(dtype, Shape(shape.size(), 1), numbers)})[0];
  }
  if (std::ssize(numbers) != element_count(shape)) {
    fail("a constant of shape {} has {} elements, not {}", to_string(shape), element_count(shape),
         numbers.size());
  }
  if (is_float(dtype)) {
    std::vector<double> values;
    values.reserve(numbers.size());
    for (const std::string& text : numbers) values.push_back(number_as<double>(text, name_of(dtype)));
    return Tensor::from_reals(dtype, shape, values);
  }
  Ints values;
  for (const std::string& text : numbers) values.push_back(integer_element(text, dtype));
  Tensor tensor = Tensor::from_integers(dtype, shape, values);
  const auto wrapped = std::ranges::mismatch(values, tensor.to_integers()).in1;
  if (wrapped != values.end()) fail("{} is not a valid {}", *wrapped, name_of(dtype));
  return tensor;
}

void LiteralReader::declare_symbol() {
  const std::string name = tokens_.take_name("a symbol's name");
  Interval range;
  tokens_.expect("in");
  tokens_.expect("[");
  if (tokens_.sees("-") && tokens_.sees("inf", 1)) {
    tokens_.position += 2;
  } else {
    range.min = integer();
  }
  tokens_.expect(",");
  if (!tokens_.accept("inf")) range.max = integer();
  tokens_.expect("]");
  if (range.min > range.max) fail("the range of {} is empty", quote(name));
  if (!symbols_.emplace(name, Dim::symbol(name, range)).second) {
    fail("the range of {} must be given once, before its first use", quote(name));
  }
}

bool LiteralReader::sees_number() const {
  return tokens_.peek().kind == Token::Kind::Number ||
         std::ranges::any_of(std::array{"-", "inf", "nan", "true", "false"},
                             [&](const char* word) { return tokens_.sees(word); });
}

std::string LiteralReader::number() {
  const std::string sign = tokens_.accept("-") ? "-" : "";
  if (!sees_number() || tokens_.sees("-")) tokens_.fail_expecting("a number");
  return sign + tokens_.take(tokens_.peek().kind, "a number");
}

int64_t LiteralReader::integer() { return number_as<int64_t>(number(), "integer"); }
double LiteralReader::real() { return number_as<double>(number(), "number"); }

Ints LiteralReader::integers() {
  Ints values;
  tokens_.expect("[");
  tokens_.list("]", [&] { values.push_back(integer()); });
  check_length(values.size());
  return values;
}

Dim LiteralReader::dim() {
  Dim sum = term();
  // A term takes its own minus sign.
  while (tokens_.accept("+") || tokens_.sees("-")) sum += term();
  return sum;
}

Dim LiteralReader::term() {
  Dim result = tokens_.peek(1).kind != Token::Kind::Number && tokens_.accept("-") ? -1 : 1;
  do result *= factor();
  while (tokens_.accept("*"));
  return result;
}

Dim LiteralReader::factor() {
  if (tokens_.sees("-") || tokens_.peek().kind == Token::Kind::Number) return integer();
  if (tokens_.accept("(")) {
    const Dim inner = dim();
    tokens_.expect(")");
    return inner;
  }
  const std::string name = tokens_.take_name("a size");
  if (!tokens_.accept("(")) return symbols_.try_emplace(name, Dim::symbol(name)).first->second;

  static const std::map<std::string_view, Dim (*)(Dim, Dim)> functions{
      {"floor_div", floor_div}, {"ceil_div", ceil_div}, {"mod", mod}, {"min", min}, {"max", max}};
  const auto function = functions.find(name);
  if (function == functions.end()) fail("{} is not a function of sizes", quote(name));
  const Dim first = dim();
  tokens_.expect(",");
  const Dim second = dim();
  tokens_.expect(")");
  return function->second(first, second);
}

Dims LiteralReader::dims() {
  Dims values;
  tokens_.expect("[");
  tokens_.list("]", [&] { values.push_back(dim()); });
  check_length(values.size());
  return values;
}

DType LiteralReader::dtype() {
  for (DType candidate : all_dtypes()) {
    if (tokens_.accept(name_of(candidate))) return candidate;
  }
  tokens_.fail_expecting("an element type");
}

Type LiteralReader::type() {
  Type result{dtype(), dims()};
  if (std::ranges::any_of(result.shape, [](Dim size) { return known_lt(size, 0); })) {
    fail("{} has a negative size", to_string(result));
  }
  return result;
}

Tensor LiteralReader::tensor() {
  const DType element = dtype();
  const Shape shape = integers();
  tokens_.expect("{");
  if (tokens_.accept("random")) return random(element, shape);
  if (tokens_.sees("digest") || tokens_.sees("."))
    fail("this constant's values were left out when it was printed");
  std::vector<std::string> numbers;
  tokens_.list("}", [&] { numbers.push_back(number()); });
  if (numbers.size() == 1) count_generated(shape);
  return tensor_from_numbers(element, shape, numbers);
}

void LiteralReader::count_generated(const Shape& shape) {
  generated_elements_ += element_count(shape);
  if (generated_elements_ > most_generated_elements) {
    fail("repeated and random constants have more than {} elements, which is the limit",
         most_generated_elements);
  }
}

Tensor LiteralReader::random(DType dtype, const Shape& shape) {
  count_generated(shape);
  const int64_t seed = integer();
  if (tokens_.accept("}")) return random_tensor(dtype, shape, seed);
  tokens_.expect("in");
  tokens_.expect("[");
  const double low = real();
  tokens_.expect(",");
  const double high = real();
  tokens_.expect("]");
  tokens_.expect("}");
  return random_tensor(dtype, shape, seed, low, high);
}

Types LiteralReader::types() {
  Types types;
  tokens_.expect("[");
  tokens_.list("]", [&] { types.push_back(type()); });
  return types;
}

void LiteralReader::declare_body(const std::string& name, Body body) {
  if (!bodies_.emplace(name, std::move(body)).second) fail("there are two bodies named {}", quote(name));
}

Body LiteralReader::body() {
  const std::string name = tokens_.take_name("a body's name");
  const auto found = bodies_.extract(name);
  if (!found) fail("there is no unused body named {}", quote(name));
  return found.mapped();
}

Op LiteralReader::attributes(const OpKind& kind) {
  AttributeReader reader(tokens_, *this);
  Op op = kind.visit(nullptr, reader);
  reader.finish(kind.name);
  return op;
}

}  // namespace ferrule
