// A matte room in the unit cube, with columns, balls and a lamp. Up is y.
#pragma once

#include <kiln/math.cuh>

namespace room {

using Vec3 = kiln::vec<3>;

constexpr float kPi = 3.14159265F;
constexpr float kLift = 1e-4F;  // Keeps a ray from meeting the surface that it leaves.

struct Hit {
    Vec3 point;
    Vec3 normal;
    Vec3 albedo;
};

struct Ball {
    Vec3 centre;
    float radius;
};

constexpr int kBalls = 24;
constexpr int kColumns = 8;

/// They spiral up from the floor.
inline __device__ Ball ball(int number) {
    const auto i = static_cast<float>(number);
    const float reach = 0.2F - 0.004F * i;
    return {{0.5F + reach * cosf(0.7F * i), 0.06F + 0.02F * i, 0.62F + reach * sinf(0.7F * i)}, 0.06F - 0.001F * i};
}

/// On the floor. They stand in two rows.
inline __device__ Ball column(int number) {
    const int place = number / 2;
    return {{number % 2 == 0 ? 0.14F : 0.86F, 0, 0.42F + 0.16F * static_cast<float>(place)}, 0.035F};
}

/// Lowers `distance` if the ray meets the ball sooner. With `mask` at (1, 0, 1), the ball is an upright cylinder.
inline __device__ bool meets(Ball shape, Vec3 mask, Vec3 origin, Vec3 direction, float& distance) {
    const Vec3 offset = (shape.centre - origin) * mask;
    const float speed = dot(direction * mask, direction);
    const float along = dot(offset, direction);
    const float inside = along * along - speed * (dot(offset, offset) - shape.radius * shape.radius);
    if (inside < 0) return false;
    const float own = (along - sqrtf(inside)) / speed;
    if (!(own > 0 && own < distance)) return false;
    distance = own;
    return true;
}

/// The number of the nearest ball or column before `distance`, which it lowers, or -1.
inline __device__ int nearest_object(Vec3 origin, Vec3 direction, float& distance) {
    int nearest = -1;
#pragma unroll
    for (int i = 0; i < kBalls; ++i) nearest = meets(ball(i), {1, 1, 1}, origin, direction, distance) ? i : nearest;
#pragma unroll
    for (int i = 0; i < kColumns; ++i)
        nearest = meets(column(i), {1, 0, 1}, origin, direction, distance) ? kBalls + i : nearest;
    return nearest;
}

inline __device__ Hit trace(Vec3 origin, Vec3 direction) {
    float distance = 2;
    Hit hit = {};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const float own = fabsf(((direction[axis] > 0 ? 1.0F : 0.0F) - origin[axis]) / direction[axis]);
        if (!(own < distance)) continue;
        distance = own;
        hit.normal = {};
        hit.normal[axis] = direction[axis] > 0 ? -1 : 1;
    }
    const int object = nearest_object(origin, direction, distance);
    hit.point = origin + direction * distance;
    hit.albedo = {0.85F, 0.85F, 0.82F};
    if (object >= kBalls) {
        hit.normal = normalize((hit.point - column(object - kBalls).centre) * Vec3{1, 0, 1});
    } else if (object >= 0) {
        hit.normal = normalize(hit.point - ball(object).centre);
        hit.albedo = {0.85F, 0.7F, 0.3F};
    } else if (hit.normal[0] != 0) {
        hit.albedo = hit.normal[0] > 0 ? Vec3{0.85F, 0.35F, 0.25F} : Vec3{0.3F, 0.55F, 0.85F};
    }
    hit.point += hit.normal * kLift;
    return hit;
}

/// Goes on in a direction that is drawn by its cosine.
inline __device__ Hit bounce(const Hit& from, kiln::Random& random) {
    const float height = 1.9999F * (random.uniform() - 0.5F);
    const float angle = 2 * kPi * random.uniform();
    const float radius = sqrtf(1 - height * height);
    return trace(from.point, normalize(from.normal + Vec3{radius * cosf(angle), radius * sinf(angle), height}));
}

/// What a white surface would reflect of the lamp, which is a small square of points above and behind the view.
inline __device__ Vec3 direct_light(const Hit& hit, kiln::Random& random) {
    const Vec3 offset = Vec3{0.3F + 0.04F * random.uniform(), 0.72F, 0.25F + 0.04F * random.uniform()} - hit.point;
    const float square = dot(offset, offset);
    float distance = sqrtf(square);
    const Vec3 direction = offset / distance;
    const float cosine = dot(direction, hit.normal);
    if (cosine <= 0 || nearest_object(hit.point, direction, distance) >= 0) return {};
    return kiln::filled<3>(0.06F * cosine / square);
}

/// `x` and `y` count pixels from the top left.
inline __device__ Hit first_hit(int x, int y, int width, int height) {
    const kiln::vec<2> place =
        (kiln::vec<2>{x, y} + 0.5F - kiln::vec<2>{width, height} / 2) / static_cast<float>(height);
    return trace({0.5F, 0.42F, 0.02F}, normalize(Vec3{place[0], -place[1], 0.75F}));
}

}  // namespace room
