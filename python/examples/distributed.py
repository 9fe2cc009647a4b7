"""Trains one model on several GPUs or machines, each rank on its share of every batch.

torchrun --standalone --nproc-per-node 2 distributed.py OUT.safetensors
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import kiln.torch as tcnn

ENCODING = {"otype": "HashGrid", "n_levels": 4, "base_resolution": 4, "log2_hashmap_size": 12}
NETWORK = {"n_neurons": 32, "n_hidden_layers": 1, "activation": "Tanh"}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("checkpoint")
    parser.add_argument("--backend", default="nccl", help="gloo needs no GPU, and lets ranks share one")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()

    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group(options.backend)
    rank, ranks = dist.get_rank(), dist.get_world_size()

    # Every rank starts from rank 0's parameters, whatever its own seed.
    module = tcnn.NetworkWithInputEncoding(2, 1, ENCODING, NETWORK, rank, dtype=torch.float32, device=options.device)
    model = DistributedDataParallel(module)
    optimizer = tcnn.optim.Adam(model.parameters(), lr=0.01)
    random = torch.Generator().manual_seed(0)
    for _ in range(options.steps):
        x = torch.rand(4096, 2, generator=random)[rank::ranks].to(options.device)
        target = torch.sin(6 * x[:, :1]) * x[:, 1:]
        optimizer.zero_grad()
        loss = (model(x) - target).square().mean()
        loss.backward()
        optimizer.step()

    if rank == 0:
        tcnn.save(module, options.checkpoint)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
