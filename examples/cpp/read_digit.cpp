// Reads a drawn digit. Usage: read_digit examples/digits/digits.onnx
#include <ferrule/ferrule.hpp>
#include <iostream>

constexpr std::string_view drawing =
    "  ####  "
    "  #  #  "
    "     #  "
    "   ###  "
    "    ### "
    "      # "
    "  #  ## "
    "  ####  ";

int main(int argc, char** argv) try {
  if (argc != 2) throw ferrule::InputError("usage: read_digit MODEL");
  const ferrule::Program program(argv[1]);

  std::vector<float> pixels;
  for (const char mark : drawing) pixels.push_back(mark == '#' ? 16 : 0);
  const ferrule::Tensors outputs = program.run({ferrule::Tensor(pixels.data(), {1, 1, 8, 8})});

  const int64_t digit = *outputs[0].data<int64_t>();
  std::cout << "It is a " << digit << ", with probability " << outputs[1].data<float>()[digit]
            << ", says the " << ferrule::describe_target(program.target()) << '\n';
} catch (const ferrule::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
