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

/// `keys` are the frame's, and else the whole file's. The picture may have been resized since they were written.
inline Camera camera_of(const nlohmann::json& keys, int width, int height) {
    const std::string lens = keys.value("camera_model", "OPENCV");
    if (keys.value("is_fisheye", false) || keys.value("k4", 0.0) != 0 ||
        (lens != "OPENCV" && !lens.ends_with("PINHOLE")))
        throw std::runtime_error("only pinhole cameras are supported, with the distortion k1, k2, k3, p1 and p2");
    Camera camera = {};
    camera.width = width;
    camera.height = height;
    for (const int axis : {0, 1}) {
        const std::string name = axis == 0 ? "x" : "y";
        const auto size = static_cast<float>(axis == 0 ? width : height);
        const float stated = keys.value(axis == 0 ? "w" : "h", size);
        camera.centre[axis] = keys.value("c" + name, stated / 2) * size / stated;
        if (keys.contains("camera_angle_" + name))
            camera.focal[axis] = size / 2 / std::tan(keys.at("camera_angle_" + name).get<float>() / 2);
        if (keys.contains("fl_" + name)) camera.focal[axis] = keys.at("fl_" + name).get<float>() * size / stated;
        camera.tangential[axis] = keys.value("p" + std::to_string(axis + 1), 0.0F);
    }
    const float focal = std::max(camera.focal[0], camera.focal[1]);
    if (!(focal > 0)) throw std::runtime_error("it has no focal length; expected fl_x or camera_angle_x");
    std::ranges::replace(camera.focal, 0.0F, focal);

    const auto offset = keys.value("offset", std::array{0.5F, 0.5F, 0.5F});
    for (std::size_t i = 0; i < 3; ++i) {
        const auto line = keys.at("transform_matrix").at(i).get<std::array<float, 4>>();
        for (std::size_t axis = 0; axis < 3; ++axis) camera.axes[axis][i] = line[axis];
        camera.position[i] = line[3] * keys.value("scale", 0.33F) + offset[i] - 0.5F;
        camera.radial[i] = keys.value("k" + std::to_string(i + 1), 0.0F);
    }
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
    if (!text) throw std::runtime_error("cannot be opened");
    nlohmann::json common = nlohmann::json::parse(text, nullptr, true, /*ignore_comments=*/true);
    std::vector<nlohmann::json> frames = common.at("frames");
    common.erase("frames");
    std::ranges::sort(frames, {}, [](const nlohmann::json& keys) { return keys.at("file_path").get<std::string>(); });

    Capture capture{{}, common.value("aabb_scale", 1)};
    if (capture.aabb_scale > 128 || capture.aabb_scale < 1 ||
        !std::has_single_bit(static_cast<unsigned>(capture.aabb_scale)))
        throw std::runtime_error("aabb_scale must be a power of two, from 1 to 128");
    for (nlohmann::json& keys : frames) {
        std::string name = keys.at("file_path");
        std::ranges::replace(name, '\\', '/');
        std::filesystem::path picture = file.parent_path() / name;
        if (!exists(picture)) picture += ".png";  // Blender's scenes leave that out.
        if (!exists(picture)) {
            ++capture.missing;
            continue;
        }
        for (const auto& shared : common.items()) keys.emplace(shared.key(), shared.value());
        capture.frames.push_back(read_frame(picture, keys));
    }
    if (capture.frames.size() < 2)
        throw std::runtime_error("it takes two pictures at least, and " + std::to_string(capture.missing) + " of its " +
                                 std::to_string(frames.size()) + " are missing");
    return capture;
} catch (const std::exception& error) {
    throw std::runtime_error(file.string() + ": " + error.what());
}

}  // namespace nerf
