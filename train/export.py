"""Write a judge for others to use: its weights and model card, with no optimiser state.

The result names no folder, dataset, episode, task or rater, and has no word of the instructions.
"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from densejudge.command import console, new_parser, run
from densejudge.folders import require_empty
from densejudge.hub import is_hub_id, upload_model
from densejudge.staging import staged


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("checkpoint", help="A run's folder, or one of its checkpoint-N folders.")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--output_dir", type=Path, help="A new or empty folder.")
    target.add_argument("--hub_id", metavar="OWNER/NAME", help="A Hugging Face model to upload to.")
    parser.add_argument(
        "--public",
        action="store_true",
        help="Let anyone download it. Without this, a new Hub model is private, and one that is "
        "public already is refused.",
    )
    parser.add_argument(
        "--keep_text",
        action="store_true",
        help="Keep the judge's record of its instructions' words, stages and robots, so that it "
        "gives verdicts under new wordings. Others can recover the instructions from that record.",
    )
    parser.add_argument(
        "--keep_pictures",
        action="store_true",
        help="Export a few-shot judge with its examples, which are pictures from your episodes.",
    )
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
    from densejudge.models.checkpoint import CARD_FILE, read_card
    from densejudge.models.loading import checkpoint_folder
    from densejudge.models.shortcuts import describe_shortcuts
    from densejudge.train.runs.peft_export import require_adapter
    from densejudge.train.runs.publishing import (
        describe_contents,
        require_no_pictures,
        write_export,
    )

    source = checkpoint_folder(args.checkpoint)
    if not args.keep_pictures:
        require_no_pictures(source)
    if args.peft:
        require_adapter(source)
    options = {"peft": args.peft, "keep_text": args.keep_text}
    if args.output_dir is not None:
        require_empty(args.output_dir)
        with staged(args.output_dir, last=CARD_FILE) as scratch:
            write_export(source, scratch, args.base_model, **options)
    else:
        with TemporaryDirectory() as folder:
            write_export(source, Path(folder), args.base_model, **options)
            is_public = upload_model(Path(folder), args.hub_id, public=args.public)
        console.print(f"{args.hub_id} is {'public' if is_public else 'private'}.")
        if args.public and not is_public:
            console.print("It was private already. Change that in its settings on the Hub.")

    name, card = args.output_dir or args.hub_id, read_card(source)
    if is_hub_id(args.base_model or card.base_model):
        for sentence in describe_contents(card, args.keep_text):
            console.print(sentence)
        console.print(f'Open it with densejudge.load_judge("{name}").')
    if args.peft:
        console.print(f'Open the adapter with peft.PeftModel.from_pretrained(backbone, "{name}").')
        if shortcuts := describe_shortcuts(card.settings):
            console.print(f"The stock backbone will not give its answers: {'; '.join(shortcuts)}.")


if __name__ == "__main__":
    run(main)
