"""Make a folder of SmolVLM2 that a server can run on a CPU. Only its image settings differ.

As published, the model cuts each frame into 17 tiles of 512 pixels. This one takes a single small
image. The weights are links to the downloaded ones.
"""

import argparse
import json
from pathlib import Path

from densejudge.hub import local_path
from densejudge.pretrained import MODEL_FILES

PIXELS_A_TOKEN = 64  # on a side: patches of 16, merged 4 by 4


def write_small_smolvlm(model: str, folder: Path, image_size: int) -> None:
    edge = {"longest_edge": image_size}
    changes = {
        "preprocessor_config.json": {
            "do_image_splitting": False,
            "size": edge,
            "max_image_size": edge,
        },
        "processor_config.json": {"image_seq_len": (image_size // PIXELS_A_TOKEN) ** 2},
    }
    folder.mkdir(parents=True)
    for file in local_path(model, "model", only=MODEL_FILES).iterdir():
        if file.name in changes:
            settings = json.loads(file.read_text()) | changes[file.name]
            (folder / file.name).write_text(json.dumps(settings))
        else:
            (folder / file.name).symlink_to(file.resolve())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM2-256M-Video-Instruct")
    parser.add_argument("--image_size", type=int, default=256, choices=range(64, 513, 64))
    args = parser.parse_args()
    write_small_smolvlm(args.model, args.folder, args.image_size)
