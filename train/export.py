"""Write a judge for others to use: its weights and model card, with no optimiser state.

Nothing in the result names a folder of this machine.
"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from densejudge.command import console, new_parser, run
from densejudge.errors import UserError
from densejudge.folders import require_writable
from densejudge.hub import is_hub_id, upload_model


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("checkpoint", help="A run's folder, or one of its checkpoint-N folders.")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--output_dir", type=Path, help="A new or empty folder.")
    target.add_argument("--hub_id", metavar="OWNER/NAME", help="A Hugging Face model to upload to.")
    parser.add_argument("--public", action="store_true", help="A new Hub model is private without.")
    parser.add_argument(
        "--peft",
        action="store_true",
        help="Also write the adapter as stock PEFT opens it, and the heads as heads.safetensors.",
    )
    parser.add_argument(
        "--base_model",
        metavar="OWNER/NAME",
        help="The backbone's Hub id, if it was a local folder.",
    )
    args = parser.parse_args(argv)

    # Imported late, so that --help does not wait for torch.
    from densejudge.models.checkpoint import read_card
    from densejudge.models.loading import checkpoint_folder
    from densejudge.models.shortcuts import describe_shortcuts
    from densejudge.train.runs.peft_export import require_adapter
    from densejudge.train.runs.publishing import write_export

    source = checkpoint_folder(args.checkpoint)
    if args.peft:
        require_adapter(source)
    if args.output_dir is not None:
        require_writable(args.output_dir)
        if args.output_dir.exists() and any(args.output_dir.iterdir()):
            raise UserError(f"{args.output_dir}: it is not empty. Choose another --output_dir.")
        write_export(source, args.output_dir, args.base_model, args.peft)
    else:
        with TemporaryDirectory() as folder:
            write_export(source, Path(folder), args.base_model, args.peft)
            upload_model(Path(folder), args.hub_id, private=not args.public)

    name, settings = args.output_dir or args.hub_id, read_card(source).settings
    if is_hub_id(args.base_model or settings["model"]):
        console.print(f'Open it with densejudge.load_judge("{name}").')
    if args.peft:
        console.print(f'Open the adapter with peft.PeftModel.from_pretrained(backbone, "{name}").')
        if shortcuts := describe_shortcuts(settings):
            console.print(f"The stock backbone will not give its answers: {'; '.join(shortcuts)}.")


if __name__ == "__main__":
    run(main)
