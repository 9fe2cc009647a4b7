// What --help says below the flags.
#pragma once

#include <utility>

namespace kiln::cli {

inline constexpr const char* kOverviewNotes = R"(`kiln COMMAND --help` gives its flags and examples.
A config is a JSON file that holds a graph of nodes, or is in tiny-cuda-nn's format, such as:
  {"n_input_dims": 2, "n_output_dims": 3,
   "encoding": {"otype": "HashGrid", "max_resolution": 1024},
   "network": {"n_neurons": 64, "n_hidden_layers": 2},
   "loss": {"otype": "L2"}, "optimizer": {"otype": "Adam", "learning_rate": 0.01}}
The exit status is 0 when done, 2 for bad usage or input, and 1 for anything else.)";

inline constexpr std::pair<const char*, const char*> kHelpNotes[] = {
    {"warm", R"(With --arch it needs no GPU. A config that fails does not stop the others.
Examples:
  kiln warm configs/ --arch sm_80,sm_90 --passes infer,train
  kiln warm config.json --tune --passes infer,train --sample points.npy
  kiln warm --kernel march.cu --entry march --model sdf=config.json --arch sm_90)"},
    {"inspect", R"(With neither a GPU nor --arch, it shows only the config, the graph and the layout.
Examples:
  kiln inspect config.json --arch sm_90
  kiln inspect --kernel march.cu --entry march --model sdf=config.json --arch sm_90
  kiln inspect nerf.json --dot | dot -Tsvg > nerf.svg)"},
    {"source", R"(Example:
  kiln source config.json --arch sm_90 --passes train)"},
    {"header", R"(It needs no GPU. The header needs nothing but -std=c++20.
Example:
  kiln header nerf.json --name density --outputs density --output density.cuh)"},
    {"infer", R"(Reads float16, float32 or float64, and writes float32 of shape (rows, outputs). Without --params,
the parameters are the checkpoint's, or else the initial ones of --seed.
Examples:
  kiln infer fit.safetensors --input x.npy --output y.npy
  kiln infer fit.safetensors --input data.npz:points --output y.npy
  kiln infer nerf.safetensors --outputs density --input positions.npy --output y.npy)"},
    {"fit", R"(Give --image, or --input and --target. A picture is a function from (x, y) in the unit square to RGB.
The loss and the optimizer come from the config. Each config runs with each value of --set and each seed.
Examples:
  kiln fit config.json --image photo.jpg --render fit.png --save fit.safetensors
  kiln fit config.json --input x.npy --target y.npy --set network.n_neurons=32,64
  kiln fit a.json b.json --input data.csv:x,y --target data.csv:z --seed 1,2,3 --holdout 0.1 --plot fit.svg)"},
    {"convert", R"(Examples:
  kiln convert fit.safetensors snapshot.msgpack
  kiln convert snapshot.msgpack model.safetensors --config config.json
  kiln convert scene.ingp nerf.safetensors)"},
    {"check", R"(Runs on seeded parameters and inputs, and exits with 1 if an error is above its tolerance.
Example:
  kiln check config.json --set precision=fp16,fp32)"},
    {"bench", R"(Give configs, or --workloads: a JSON list of {"name": ..., "config": {...}}. --baseline also takes
the output of an earlier --json.
Example:
  kiln bench config.json --rows 4096 --passes infer)"},
    {"cache", R"(Example:
  kiln cache prune --cache-max-bytes 500M)"},
};

}  // namespace kiln::cli
