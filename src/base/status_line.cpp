#include "base/status_line.hpp"

#include <mutex>
#include <string>

namespace ferrule {
namespace {

std::mutex terminal;
bool is_showing = false;

void write_whole(std::FILE* stream, std::string_view text) {
  (void)std::fwrite(text.data(), 1, text.size(), stream);
  (void)std::fflush(stream);
}

void draw(std::string_view text) {
  if (is_showing || !text.empty()) write_whole(stderr, "\r" + std::string(text) + "\x1b[K");
  is_showing = !text.empty();
}

}  // namespace

void show_status_line(std::string_view text) {
  const std::lock_guard lock(terminal);
  draw(text);
}

void write_stream(std::FILE* stream, std::string_view text) {
  const std::lock_guard lock(terminal);
  draw("");
  write_whole(stream, text);
}

}  // namespace ferrule
