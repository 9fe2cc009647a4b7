// What the host passes to the kernels. Both include this file.
#pragma once

namespace nerf {

/// A pinhole with OpenCV's lens distortion. Its axes point right, up and back.
struct Camera {
    float position[3];
    float axes[3][3];
    int width;
    int height;
    float focal[2];  ///< These two are in pixels.
    float centre[2];
    float radial[3];
    float tangential[2];
    const unsigned* pixels;  ///< Its photograph on the device, in RGBA.
};

/// Nested cubes around the origin, whose sides are 1, 2, 4 and so on. Each cascade has a grid of as many cells.
struct Volume {
    int cascades;
    int resolution;
    float side;        ///< Of the outermost.
    float least_step;  ///< A step at a distance t from the camera is least_step + growth * t long.
    float growth;
    unsigned* occupied;  ///< A bit for each cell.
};

struct Occupancy {
    float total;  ///< Of the thickness of the cells that a camera sees.
    float cells;
};

/// The GPU keeps these to itself.
struct Counts {
    int rays;
    int marched;  ///< Samples in occupied cells.
    int kept;     ///< Those of them that light still reaches.
};

struct TrainingRay {
    int first_sample;
    int samples;
    float target[3];
    float background[3];
};

struct Batch {
    Counts* counts;
    Counts most;
    TrainingRay* rays;
    float* inputs;   ///< For each sample: the model's six,
    float* lengths;  ///< the length of its step,
    float* outputs;  ///< and the model's four.
};

}  // namespace nerf
