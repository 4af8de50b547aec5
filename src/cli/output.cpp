#include "cli/output.hpp"

#include <cstdio>

#include "base/printable.hpp"
#include "base/status_line.hpp"
#include "base/write_file.hpp"

namespace ferrule::cli {

void print_text(std::string_view text) {
  // `main` looks at the stream's error flag. Flushing keeps results in order with log lines in a shared pipe.
  write_stream(stdout, text);
}

std::string shown(std::string_view name) {
  const std::string quoted = quote(name);
  return !name.empty() && quoted.size() == name.size() + 2 ? std::string(name) : quoted;
}

std::string one_line(std::string_view text) {
  std::string line;
  for (char letter : text) line += letter == '\n' ? "\\n" : letter == '\r' ? "\\r" : std::string(1, letter);
  return printable(line);
}

std::string element_text(const Tensor& tensor, int64_t position) {
  const DType dtype = tensor.dtype();
  if (is_float(dtype)) {
    double value = 0;
    tensor.read(position, {&value, 1});
    if (is_narrow_float(dtype)) return format("{:.5g}", value);
    return dtype == DType::F32 ? format("{}", static_cast<float>(value)) : format("{}", value);
  }
  int64_t value = 0;
  tensor.read(position, {&value, 1});
  if (dtype == DType::Bool) return format("{}", value != 0);
  return dtype == DType::U64 ? format("{}", static_cast<uint64_t>(value)) : format("{}", value);
}

std::string elements_text(const Tensor& tensor, int64_t most) {
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(tensor.size(), most); ++i) values.push_back(element_text(tensor, i));
  if (tensor.size() > most) values.emplace_back("...");
  return "{" + join(values) + "}";
}

void emit_text(std::string_view text, const Options& options) {
  if (options.output_file.empty()) {
    print_text(text);
  } else {
    write_file(options.output_file, {text});
  }
}

}  // namespace ferrule::cli
