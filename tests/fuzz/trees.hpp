// JSON and MessagePack as trees, for targets that do not include the JSON library.
#pragma once

#include "fuzz/target.hpp"

#include <string>
#include <string_view>

namespace kiln::fuzz {

/// Keeps a document's members, which `mutate_tree` then grafts into others.
void add_donor(const std::string& document);

/// Changes one value and keeps the format. What is malformed has its bytes changed instead.
std::string mutate_tree(const std::string& document, Random& random);

/// A snapshot as instant-ngp stores it: in its config.
std::string inside_config(const std::string& snapshot, const std::string& config);

/// Whether a config could name a parent outside its own folder.
bool names_a_path(std::string_view config);

}  // namespace kiln::fuzz
