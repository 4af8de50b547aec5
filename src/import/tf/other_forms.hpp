// TensorFlow's files that are no frozen binary GraphDef, and how to make one of each.
#pragma once

#include <string>

namespace ferrule::tf {

std::string explain_saved_model();
/// Empty if the bytes are of no such form.
std::string explain_other_form(std::string_view bytes);

}  // namespace ferrule::tf
