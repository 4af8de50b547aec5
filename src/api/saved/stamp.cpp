#include "api/saved/stamp.hpp"

#include <set>

namespace ferrule {

Stamp Stamp::of(const Target& target) {
  std::set<std::string> libraries;
  for (const auto& solver : target.solvers()) libraries.insert(solver->library());
  libraries.erase("");
  return {std::string(release_version()), std::string(source_digest()),
          format("{}: {}", target.name(), target.device().description()), join(libraries)};
}

std::optional<std::string> Stamp::staleness_on(const Target& target) const {
  const Stamp ours = of(target);
  if (version != ours.version)
    return format("it was saved by Ferrule {}, and this is {}", quote(version), quote(ours.version));
  if (sources != ours.sources) return format("it was saved by another build of Ferrule {}", ours.version);
  if (device != ours.device)
    return format("it was saved for {}, and this is {}", quote(device), quote(ours.device));
  if (libraries != ours.libraries)
    return format("it was saved with the libraries {}, and these are {}", quote(libraries),
                  quote(ours.libraries));
  return std::nullopt;
}

}  // namespace ferrule
