// Photographs with their cameras, from the transforms.json of instant-ngp, nerfstudio or NeRF's Blender scenes.
#pragma once

#include "shared.cuh"

#include <stb_image.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <numbers>
#include <stdexcept>
#include <string>
#include <vector>

namespace nerf {

using Image = std::vector<std::uint32_t>;  ///< RGBA, line by line from the top.

struct Frame {
    Camera camera;
    Image image;
};

struct Capture {
    std::vector<Frame> frames;
    int aabb_scale = 1;  ///< The side of the cube around the origin that holds the scene.
    int missing = 0;     ///< Frames whose file is not there.
};

inline void require(bool condition, const std::string& problem) {
    if (!condition) throw std::runtime_error(problem);
}

/// A frame's keys, and the whole file's where it has none. The focal lengths go together.
inline nlohmann::json with_shared_keys(nlohmann::json keys, const nlohmann::json& shared) {
    const auto is_focal = [](const std::string& key) {
        return key.starts_with("fl_") || key.starts_with("camera_angle_");
    };
    bool has_focal = false;
    for (const auto& own : keys.items()) has_focal = has_focal || is_focal(own.key());
    for (const auto& other : shared.items()) {
        if (!has_focal || !is_focal(other.key())) keys.emplace(other.key(), other.value());
    }
    return keys;
}

/// The picture may have been resized since the keys were written.
inline Camera camera_of(const nlohmann::json& keys, int width, int height) {
    const std::string lens = keys.value("camera_model", "OPENCV");
    require(!keys.value("is_fisheye", false) && keys.value("k4", 0.0) == 0 && !keys.contains("distortion_params") &&
                (lens == "OPENCV" || lens.ends_with("PINHOLE")),
            "only pinhole cameras are supported, with the distortion as k1, k2, k3, p1 and p2");
    Camera camera = {};
    camera.width = width;
    camera.height = height;
    for (const int axis : {0, 1}) {
        const std::string name = axis == 0 ? "x" : "y";
        const auto size = static_cast<float>(axis == 0 ? width : height);
        const float stated = keys.value(axis == 0 ? "w" : "h", size);
        require(stated > 0, "w and h must be above 0");
        camera.centre[axis] = keys.value("c" + name, stated / 2) * size / stated;
        if (keys.contains("fl_" + name)) {
            camera.focal[axis] = keys.at("fl_" + name).get<float>() * size / stated;
            require(camera.focal[axis] > 0, "a focal length must be above 0");
        } else if (keys.contains("camera_angle_" + name)) {
            const float angle = keys.at("camera_angle_" + name);
            require(angle > 0 && angle < std::numbers::pi, "a camera_angle must be in radians, between 0 and pi");
            camera.focal[axis] = size / 2 / std::tan(angle / 2);
        }
        camera.tangential[axis] = keys.value("p" + std::to_string(axis + 1), 0.0F);
    }
    const float focal = std::max(camera.focal[0], camera.focal[1]);
    require(focal > 0, "it has no focal length; expected fl_x or camera_angle_x");
    std::ranges::replace(camera.focal, 0.0F, focal);

    const auto offset = keys.value("offset", std::array{0.5F, 0.5F, 0.5F});
    for (std::size_t i = 0; i < 3; ++i) {
        const auto line = keys.at("transform_matrix").at(i).get<std::array<float, 4>>();
        for (std::size_t axis = 0; axis < 3; ++axis) camera.axes[axis][i] = line[axis];
        camera.position[i] = line[3] * keys.value("scale", 0.33F) + offset[i] - 0.5F;
        camera.radial[i] = keys.value("k" + std::to_string(i + 1), 0.0F);
    }
    for (const auto& axis : camera.axes)
        require(std::abs(std::hypot(axis[0], axis[1], axis[2]) - 1) < 0.01F,
                "a transform_matrix must only turn and move");
    require(keys.value("scale", 1.0) > 0, "scale must be above 0");
    return camera;
}

inline Frame read_frame(const std::filesystem::path& file, const nlohmann::json& keys) {
    int width = 0;
    int height = 0;
    const std::unique_ptr<stbi_uc, void (*)(void*)> bytes(stbi_load(file.string().c_str(), &width, &height, nullptr, 4),
                                                          stbi_image_free);
    if (!bytes) throw std::runtime_error("cannot read " + file.string() + ": " + stbi_failure_reason());
    Frame frame{camera_of(keys, width, height), Image(static_cast<std::size_t>(width) * height)};
    std::memcpy(frame.image.data(), bytes.get(), 4 * frame.image.size());
    return frame;
}

/// Takes the file, or the folder that holds it. The frames come in the order of their names.
inline Capture read_capture(std::filesystem::path file) try {
    if (is_directory(file)) file /= "transforms.json";
    std::ifstream text(file);
    require(text.is_open(), "cannot be opened");
    nlohmann::json common = nlohmann::json::parse(text, nullptr, true, /*ignore_comments=*/true);
    std::vector<nlohmann::json> frames = common.at("frames");
    common.erase("frames");
    std::ranges::sort(frames, {}, [](const nlohmann::json& keys) { return keys.at("file_path").get<std::string>(); });

    const double scale = common.value("aabb_scale", 1.0);
    require(scale >= 1 && scale <= 128 && std::exp2(std::round(std::log2(scale))) == scale,
            "aabb_scale must be a power of two, from 1 to 128");
    Capture capture{{}, static_cast<int>(scale)};
    for (const nlohmann::json& keys : frames) {
        std::string name = keys.at("file_path");
        std::ranges::replace(name, '\\', '/');
        std::filesystem::path picture = file.parent_path() / name;
        if (!exists(picture)) picture += ".png";  // Blender's scenes leave that out.
        if (!exists(picture)) {
            ++capture.missing;
            continue;
        }
        capture.frames.push_back(read_frame(picture, with_shared_keys(keys, common)));
    }
    if (capture.frames.size() < 2)
        throw std::runtime_error("it takes two pictures at least, and " + std::to_string(capture.missing) + " of its " +
                                 std::to_string(frames.size()) + " are missing");
    return capture;
} catch (const std::exception& error) {
    throw std::runtime_error(file.string() + ": " + error.what());
}

}  // namespace nerf
