// One pixel's journey. A ray asks for the distance at `point()`, is told it in `advance`, and asks again until done.
// Both tracers use it unchanged, so they differ only in how the question reaches the model.
#include <kiln/math.cuh>

using Vec = kiln::vec<3>;

__device__ inline Vec unit(Vec a) {
    return 1 / sqrtf(dot(a, a) + 1e-20F) * a;
}

__device__ inline Vec mix(Vec a, Vec b, float share) {
    return (1 - share) * a + share * b;
}

__device__ inline float clamp(float value) {
    return fminf(fmaxf(value, 0), 1);
}

// The shape sits at the origin, on a floor. The model is asked only within kBound of it.
constexpr float kBound = 0.49F;
constexpr float kFloor = -0.4F;

__device__ inline Vec eye() {
    return {0, 0.75F, 2.3F};
}

__device__ inline Vec sun() {
    return unit({-0.62F, 0.7F, 0.42F});
}

struct Ray {
    enum Phase : short { surface, slope, occlusion, shadow, done };

    Vec from;
    Vec along;
    Vec normal = {};
    float t = 0;
    float open_sky = 1;
    float sunlight = 1;
    int pixel;
    Phase phase = surface;
    short steps = 0;

    __device__ Ray(int index, int width, int height) : from(eye()), pixel(index) {
        const float right = (index % width + 0.5F - 0.5F * width) / height;
        const int row = index / width;
        const float up = 0.5F - (row + 0.5F) / height;
        along = unit(Vec{0.06F, -0.318F, -0.948F} + 0.42F * Vec{right, 0.948F * up, -0.318F * up});
        if (!enter_bound()) land_on_floor();
    }

    __device__ Vec point() const {
        if (phase == slope) return from + 0.005F * corner();
        if (phase == occlusion) return from + reach() * normal;
        return from + t * along;
    }

    __device__ void advance(float distance) {
        if (phase == surface) return find_surface(distance);
        if (phase == shadow) return find_shadow(distance);
        if (phase == slope) normal = normal + distance * corner();
        if (phase == occlusion) open_sky -= 0.22F * clamp(1 - distance / reach());
        if (++steps < 4) return;
        normal = unit(normal);
        phase == slope ? begin(occlusion) : look_at_sun();
    }

    /// Red, green, blue and alpha bytes, from the lowest up.
    __device__ unsigned colour() const {
        const float radius = sqrtf(dot(from, from));
        const float direct = sunlight * sunlight * (3 - 2 * sunlight) * clamp(dot(normal, sun()));
        Vec paint = {0.8F, 0.76F, 0.7F};
        float ambient = 1 - clamp(-0.16F * kFloor / (radius * radius * radius));  // What a ball hides from a floor.
        float gloss = 0;
        if (on_shape()) {
            const Vec glaze = mix({0.5F, 0.035F, 0.012F}, {0.95F, 0.27F, 0.04F}, clamp((radius - 0.22F) / 0.16F));
            paint = mix(glaze, {0.93F, 0.88F, 0.78F}, clamp((radius - 0.389F) / 0.004F));
            ambient = open_sky * (0.8F + 0.2F * normal[1]) * (0.3F + 0.7F * clamp(radius * radius / 0.16F));
            const Vec halfway = unit(sun() + unit(eye() - from));
            gloss = 0.7F * direct * powf(clamp(dot(normal, halfway)), 60);
        }
        const Vec lit = paint * (0.8F * direct * Vec{1, 0.95F, 0.86F} + 0.62F * ambient * Vec{0.86F, 0.92F, 1});
        const auto byte = [&](float linear) { return unsigned(255 * powf(clamp(linear + gloss), 1 / 2.2F) + 0.5F); };
        return byte(lit[0]) | byte(lit[1]) << 8 | byte(lit[2]) << 16 | 255U << 24;
    }

private:
    __device__ bool on_shape() const { return from[1] != kFloor; }

    /// Four corners of a tetrahedron give the normal, and four points along it how much sky is hidden.
    __device__ Vec corner() const {
        return {steps & 1 ? 1.0F : -1.0F, steps & 2 ? 1.0F : -1.0F, steps == 0 || steps == 3 ? 1.0F : -1.0F};
    }
    __device__ float reach() const { return 0.02F * (steps + 1); }

    __device__ void begin(Phase next) {
        phase = next;
        steps = 0;
    }

    __device__ bool enter_bound() {
        const float middle = -dot(from, along);
        const float squared = middle * middle - dot(from, from) + kBound * kBound;
        t = fmaxf(middle - sqrtf(fmaxf(squared, 0)), 0.012F);
        return squared > 0 && middle + sqrtf(squared) > t;
    }

    __device__ bool left_bound() const { return dot(point(), point()) > kBound * kBound; }

    __device__ void land_on_floor() {
        from = from + (kFloor - from[1]) / along[1] * along;
        from[1] = kFloor;
        normal = {0, 1, 0};
        look_at_sun();
    }

    __device__ void look_at_sun() {
        along = sun();
        begin(dot(normal, along) > 0 && enter_bound() ? shadow : done);
    }

    __device__ void find_surface(float distance) {
        t += distance;
        if (left_bound() || point()[1] <= kFloor) return land_on_floor();
        if (distance > 0.0003F && ++steps < 128) return;
        from = point();
        begin(slope);
    }

    __device__ void find_shadow(float distance) {
        sunlight = fminf(sunlight, clamp(0.5F + 9 * distance / t));
        t += fmaxf(0.7F * distance, 0.008F);
        if (sunlight == 0 || left_bound() || ++steps == 64) begin(done);
    }
};
