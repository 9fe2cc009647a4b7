// Cameras that circle the origin, and a small scene to point them at. Up is z.
#pragma once

#include "capture.hpp"

#include <numbers>

namespace nerf {

inline Camera looking_at_origin(float angle, float radius, float height, int columns, int lines, float focal) {
    const float c = std::cos(angle);
    const float s = std::sin(angle);
    const float level = radius / std::hypot(radius, height);
    const float rise = height / std::hypot(radius, height);
    return {{radius * c, radius * s, height},
            {{-s, c, 0}, {-rise * c, -rise * s, level}, {level * c, level * s, rise}},
            columns,
            lines,
            {focal, focal},
            {static_cast<float>(columns) / 2, static_cast<float>(lines) / 2},
            {},
            {},
            nullptr};
}

/// Views from the cameras' mean distance and height, over the angles that they cover.
inline std::vector<Camera> turntable(const std::vector<Frame>& frames, int count) {
    constexpr float kTurn = 2 * std::numbers::pi_v<float>;
    std::vector<float> angles;
    float radius = 0;
    float height = 0;
    for (const auto& [camera, image] : frames) {
        angles.push_back(std::atan2(camera.position[1], camera.position[0]));
        radius += std::hypot(camera.position[0], camera.position[1]) / static_cast<float>(frames.size());
        height += camera.position[2] / static_cast<float>(frames.size());
    }
    // It goes from one side of the widest gap round to the other.
    std::ranges::sort(angles);
    angles.push_back(angles.front() + kTurn);
    float start = 0;
    float arc = kTurn;
    for (std::size_t i = 1; i < angles.size(); ++i) {
        if (const float rest = kTurn - (angles[i] - angles[i - 1]); rest < arc) {
            start = angles[i];
            arc = rest;
        }
    }
    const Camera& like = frames.front().camera;
    std::vector<Camera> views(count);
    for (int i = 0; i < count; ++i) {
        const float angle = start + arc * (static_cast<float>(i) + 0.5F) / static_cast<float>(count);
        views[i] = looking_at_origin(angle, radius, height, like.width, like.height, like.focal[0]);
    }
    return views;
}

/// The colour of the nearest of three striped balls along a ray, or nothing.
inline std::uint32_t trace_balls(const float (&origin)[3], const std::array<float, 3>& direction) {
    struct Ball {
        float centre[3];
        float radius;
        std::uint32_t stripes[2];
    };
    constexpr Ball kBalls[] = {{{0.12F, 0.08F, 0}, 0.27F, {0xFF2060E8, 0xFF80D0F8}},
                               {{-0.25F, -0.12F, -0.1F}, 0.17F, {0xFFB06020, 0xFFE8C090}},
                               {{-0.1F, 0.1F, 0.3F}, 0.12F, {0xFF409030, 0xFF204818}}};
    const float length = std::hypot(direction[0], direction[1], direction[2]);
    float nearest = 1e6F;
    std::uint32_t colour = 0;
    for (const auto& [centre, radius, stripes] : kBalls) {
        float along = 0;
        float outside = -radius * radius;
        for (int i = 0; i < 3; ++i) {
            along += (centre[i] - origin[i]) * direction[i] / length;
            outside += (centre[i] - origin[i]) * (centre[i] - origin[i]);
        }
        const float distance = along - std::sqrt(along * along - outside);
        if (!(distance < nearest)) continue;
        nearest = distance;
        colour = stripes[std::sin(30 * (origin[2] + distance * direction[2] / length)) > 0 ? 1 : 0];
    }
    return colour;
}

inline Capture balls(int n_frames, int side) {
    Capture capture;
    for (int number = 0; number < n_frames; ++number) {
        const auto turn = static_cast<float>(number);
        const Camera camera = looking_at_origin(2.4F * turn, 1.5F, 0.3F + 0.7F * std::sin(turn), side, side,
                                                1.6F * static_cast<float>(side));
        Frame& frame = capture.frames.emplace_back(Frame{camera, {}});
        for (int line = 0; line < side; ++line) {
            for (int column = 0; column < side; ++column) {
                const float x = (static_cast<float>(column) + 0.5F - camera.centre[0]) / camera.focal[0];
                const float y = (static_cast<float>(line) + 0.5F - camera.centre[1]) / camera.focal[1];
                std::array<float, 3> direction = {};
                for (int i = 0; i < 3; ++i)
                    direction[i] = x * camera.axes[0][i] - y * camera.axes[1][i] - camera.axes[2][i];
                frame.image.push_back(trace_balls(camera.position, direction));
            }
        }
    }
    return capture;
}

}  // namespace nerf
