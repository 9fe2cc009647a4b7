#pragma once

#include <kiln/memory.hpp>

#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace kiln::detail {

/// The workspaces that a model keeps for callers who bring none: one for each stream.
class StreamWorkspaces {
public:
    /// Makes sure that `stream` will find one. For the default stream, the next stream to ask takes it.
    template <class Allocate>
    void reserve(Stream stream, const Allocate& allocate) {
        const std::lock_guard lock(mutex_);
        if (stream != nullptr) {
            find(stream, allocate);
        } else if (!unclaimed_) {
            unclaimed_ = allocate();
        }
    }

    /// Holds the workspace while `queue_work` runs, so that two threads on one stream do not interleave their launches.
    template <class Allocate, class Work>
    void use(Stream stream, const Allocate& allocate, const Work& queue_work) {
        const std::lock_guard lock(mutex_);
        queue_work(find(stream, allocate));
    }

private:
    template <class Allocate>
    const Workspace& find(Stream stream, const Allocate& allocate) {
        // This one handle, cudaStreamPerThread, means another stream on each thread.
        const bool per_thread = reinterpret_cast<std::uintptr_t>(stream) == 2;
        const std::pair key(stream, per_thread ? std::this_thread::get_id() : std::thread::id());
        auto found = claimed_.find(key);
        if (found == claimed_.end()) {
            found = claimed_.emplace(key, unclaimed_ ? *unclaimed_ : allocate()).first;
            unclaimed_.reset();
        }
        return found->second;
    }

    std::mutex mutex_;
    std::optional<Workspace> unclaimed_;
    std::map<std::pair<Stream, std::thread::id>, Workspace> claimed_;
};

}  // namespace kiln::detail
