// The whole public API. Not promised: kiln::detail, the ABI, plans, generated source and cache entries.
#pragma once

#include <kiln/adam.hpp>
#include <kiln/bundle.hpp>
#include <kiln/cache.hpp>
#include <kiln/config.hpp>
#include <kiln/engine.hpp>
#include <kiln/error.hpp>
#include <kiln/files.hpp>
#include <kiln/kernel.hpp>
#include <kiln/memory.hpp>
#include <kiln/model.hpp>
#include <kiln/trainer.hpp>
#include <kiln/view.hpp>
