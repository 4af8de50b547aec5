#include "import/model_files.hpp"

#include <mutex>

#include "base/error.hpp"
#include "import/onnx/foreign_file.hpp"
#include "import/onnx/weights_path.hpp"

namespace ferrule {

struct ModelFiles::State {
  std::string name, beside;
  std::shared_ptr<MappedFile> model;
  Weights weights;
  bool takes_snapshots = false;
  std::mutex mutex = {};
};

ModelFiles::ModelFiles(const std::string& path) : ModelFiles(path, MappedFile::open(path), {}, path) {}

ModelFiles::ModelFiles(std::string name, std::shared_ptr<MappedFile> model, Weights weights,
                       std::string beside)
    : state_(new State{std::move(name), std::move(beside), std::move(model), std::move(weights)}) {}

ModelFiles ModelFiles::snapshot() const {
  ModelFiles copy(name(), model()->snapshot(), {}, state_->beside);
  copy.state_->takes_snapshots = true;
  return copy;
}

const std::string& ModelFiles::name() const { return state_->name; }
const std::shared_ptr<MappedFile>& ModelFiles::model() const { return state_->model; }

const MappedFile& ModelFiles::weights(std::string_view location) const {
  const std::lock_guard lock(state_->mutex);
  if (const auto known = state_->weights.find(location); known != state_->weights.end())
    return *known->second;
  if (state_->beside.empty())
    fail("its weights are in the file {}, so give the model by its path", quote(location));
  auto file = MappedFile::open(onnx::weights_path(state_->beside, location));
  if (state_->takes_snapshots) file = file->snapshot();
  if (onnx::is_lfs_pointer(file->bytes()))
    fail("the weights file {} is a Git LFS pointer; fetch it with `git lfs pull`", quote(location));
  return *state_->weights.emplace(location, file->part(file->bytes(), location)).first->second;
}

}  // namespace ferrule
