#include "import/onnx/weights_path.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/error.hpp"

namespace ferrule::onnx {
namespace {

namespace fs = std::filesystem;

/// With no link left in it. Empty if there is no such file.
fs::path resolved(const fs::path& path) {
  std::error_code missing;
  return fs::canonical(path, missing);
}

bool is_within(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

bool goes_only_down(std::string_view location) {
  if (location.empty() || location[0] == '/' || location.find('\0') != std::string_view::npos) return false;
  return format("/{}/", location).find("/../") == std::string::npos;
}

std::vector<fs::path> permitted_folders(const fs::path& model, const fs::path& folder) {
  std::vector<fs::path> folders = {folder, resolved(model).parent_path()};
  // Hugging Face links CACHE/MODEL/snapshots/... to CACHE/MODEL/blobs, and that may link to CACHE/blobs.
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() != "snapshots") continue;
    folders.insert(folders.end(),
                   {above.parent_path() / "blobs", above.parent_path().parent_path() / "blobs"});
  }
  return folders;
}

}  // namespace

std::string weights_path(const std::string& model, std::string_view location) {
  const std::string folder = model.substr(0, model.rfind('/') + 1), path = folder + std::string(location);
  if (!goes_only_down(location)) {
    fail("the weights file {} is not inside the model's folder; save the model with its weights beside it",
         quote(location));
  }
  const fs::path file = resolved(path);
  if (file.empty())
    fail("the weights file {} is missing; copy or download it into the model's folder", quote(path));
  const auto holds_file = [&](const fs::path& permitted) { return is_within(file, permitted); };
  if (std::ranges::none_of(permitted_folders(model, resolved(folder + ".")), holds_file)) {
    fail("the weights file {} links to {}, which is not inside the model's folder; copy it there",
         quote(location), quote(file.string()));
  }
  return path;
}

}  // namespace ferrule::onnx
