#include "api/saved/program_file.hpp"

#include "api/saved/message.hpp"
#include "api/saved/options.hpp"
#include "import/onnx/blame.hpp"

namespace ferrule {
namespace saved {
namespace {

// These numbers are in users' files, and never change.
enum ManifestField : uint32_t {
  ModelPiece = 1,
  WeightsFile,
  Options,
  Calibration,
  Note,
  MadeFor,
  CacheIndex
};
enum PieceField : uint32_t { Offset = 1, Size, Name };
enum StampField : uint32_t { Version = 1, Sources, DeviceName, Libraries };

// These may change with any build.
enum IndexField : uint32_t { Weight = 1, Kernel, Choice };
enum ChoiceField : uint32_t { Key = 1, SolverName, Configuration };

MessageWriter encode_piece(Extent extent, std::string_view name = {}) {
  return MessageWriter()
      .number(Offset, static_cast<int64_t>(extent.offset))
      .number(Size, static_cast<int64_t>(extent.size))
      .text(Name, name);
}

struct Piece {
  std::string name;
  std::string_view bytes;
};

Piece decode_piece(const Container& container, std::string_view bytes) {
  const Message piece(bytes, Name);
  const Extent extent = {static_cast<uint64_t>(piece.number(Offset)),
                         static_cast<uint64_t>(piece.number(Size))};
  return {std::string(piece.text(Name)), container.piece(extent)};
}

std::string encode_work(const SavedWork& work, ContainerWriter& container) {
  MessageWriter index;
  for (const auto& [key, bytes] : work.weights)
    index.message(Weight, encode_piece(container.add(bytes), key));
  std::map<CodeStore::Image, Extent> images;
  for (const auto& [kernel, image] : work.code) {
    if (!images.contains(image)) images[image] = container.add(*image);
    index.message(Kernel, encode_piece(images[image], kernel));
  }
  for (const auto& [key, choice] : work.choices) {
    index.message(Choice, MessageWriter()
                              .text(Key, key)
                              .text(SolverName, choice.solver)
                              .text(Configuration, choice.configuration));
  }
  return index.bytes();
}

SavedWork decode_work(const Container& container, std::string_view bytes) {
  const Message index(bytes, Choice);
  SavedWork work;
  for (const std::string_view entry : index.texts(Weight)) {
    const auto [key, range] = decode_piece(container, entry);
    work.weights[key] = container.file().blob(DType::U8, {std::ssize(range)}, range);
  }
  std::map<const char*, CodeStore::Image> images;
  for (const std::string_view entry : index.texts(Kernel)) {
    const auto [kernel, range] = decode_piece(container, entry);
    CodeStore::Image& image = images[range.data()];
    if (!image) image = std::make_shared<const std::string>(range);
    work.code[kernel] = image;
  }
  for (const std::string_view entry : index.texts(Choice)) {
    const Message choice(entry, Configuration);
    work.choices[std::string(choice.text(Key))] = {std::string(choice.text(SolverName)),
                                                   std::string(choice.text(Configuration))};
  }
  return work;
}

SavedCache decode_cache(const Container& container, const Message& manifest) {
  const Message stamp(manifest.text(MadeFor), Libraries);
  SavedCache cache = {{std::string(stamp.text(Version)), std::string(stamp.text(Sources)),
                       std::string(stamp.text(DeviceName)), std::string(stamp.text(Libraries))}};
  if (cache.stamp.sources == source_digest())
    cache.work = decode_work(container, decode_piece(container, manifest.text(CacheIndex)).bytes);
  return cache;
}

Source decode(const std::string& name, const Container& container) try {
  const Message manifest(container.manifest(), CacheIndex);
  ModelFiles::Weights weights;
  for (const std::string_view entry : manifest.texts(WeightsFile)) {
    const auto [location, range] = decode_piece(container, entry);
    weights[location] = container.file().part(range, location);
  }
  const std::string_view model = decode_piece(container, manifest.text(ModelPiece)).bytes;
  Source source = {{name, container.file().part(model), std::move(weights)}};
  decode_options(manifest.text(Options), decode_piece(container, manifest.text(Calibration)).bytes, source);
  source.note = manifest.text(Note);
  SavedCache cache = decode_cache(container, manifest);
  cache.is_tuned = source.compile.exhaustive_tune;
  source.cache = std::make_shared<const SavedCache>(std::move(cache));
  return source;
} catch (const protozero::exception&) {
  fail_damaged("its manifest is malformed");
}

std::string encode(const Source& source, ContainerWriter& container) {
  MessageWriter manifest;
  manifest.message(ModelPiece, encode_piece(container.add(*source.files.model())));
  if (source.format == Source::Format::Onnx) {
    for (const std::string& location : onnx::weight_files(source.files))
      manifest.message(WeightsFile, encode_piece(container.add(source.files.weights(location)), location));
  }
  const auto& [version, sources, device, libraries] = source.cache->stamp;
  manifest.text(Options, encode_options(source));
  manifest.message(Calibration, encode_piece(container.add(encode_calibration(source.compile.calibration))));
  manifest.text(Note, source.note);
  manifest.message(MadeFor, MessageWriter()
                                .text(Version, version)
                                .text(Sources, sources)
                                .text(DeviceName, device)
                                .text(Libraries, libraries));
  manifest.message(CacheIndex, encode_piece(container.add(encode_work(source.cache->work, container))));
  return manifest.bytes();
}

}  // namespace
}  // namespace saved

Source read_saved_program(const std::string& name, std::shared_ptr<MappedFile> file) {
  return onnx::blaming(name, [&] { return saved::decode(name, saved::Container(std::move(file))); });
}

void write_saved_program(const Source& source, const saved::Sink& sink) {
  saved::ContainerWriter container;
  const std::string manifest = saved::encode(source, container);
  container.write(manifest, sink);
}

}  // namespace ferrule
