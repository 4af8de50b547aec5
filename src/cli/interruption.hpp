#pragma once

namespace ferrule::cli {

/// From now on, a first SIGINT or SIGTERM is only noted. A second one ends the process as usual.
void defer_interruption();
bool is_interrupted();
/// Ends the process by the noted signal, if there is one, so that a shell's loop stops too.
void yield_to_interruption();

}  // namespace ferrule::cli
