// What the C interface's handles hold.
#pragma once

#include <kiln/kiln.h>
#include <kiln/trainer.hpp>

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

struct kiln_bytes {
    std::variant<std::string, std::vector<std::byte>> value;
};

struct kiln_engine {
    kiln::Engine value;
};

struct kiln_buffer {
    kiln::Buffer value;
};

struct kiln_config {
    kiln::Config value;
    // Kept here, as callers get pointers into them.
    std::vector<kiln::Port> inputs = value.inputs();
    std::vector<kiln::Port> outputs = value.outputs();
    std::vector<kiln::ParamBlock> blocks = value.blocks();
};

struct kiln_model {
    kiln::Model value;
};

struct kiln_trainer {
    kiln::Trainer value;
};

struct kiln_kernel {
    kiln::Kernel value;
};
