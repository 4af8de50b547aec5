// How long work says that it is still going, and is told to stop.
#pragma once

#include <exception>
#include <functional>

namespace ferrule {

/// No Error, so that nothing takes it for a reason to try another way.
struct Cancelled : std::exception {
  const char* what() const noexcept override { return "the call was cancelled"; }
};

/// For this thread alone; null removes it. It gets the stage, and returns whether to stop.
void set_progress_callback(std::function<bool(const char* stage)> callback);

/// A place at which work can be abandoned. Calls this thread's callback if the stage is a new one or it has
/// not been called for a while, and throws Cancelled if that says so. `stage` is a literal: "tuning".
void checkpoint(const char* stage);

}  // namespace ferrule
