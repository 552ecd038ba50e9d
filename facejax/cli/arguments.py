"""The `facejax` command's arguments. Nothing heavy is imported for them."""

import argparse
from dataclasses import fields
from importlib import metadata
from pathlib import Path

from facejax.cli.guard import Parser, add_plugin_option, reader
from facejax.style.settings import PRESETS, Settings

_SUBJECT = "Among several faces the clear subject counts; a photograph without one is refused."
_PATHS = "photographs, or folders of them"
_MEDIA = "photographs or videos, or folders of them"
_MODEL = "sface, dlib, an .onnx file, or the folder of a run or of an InsightFace pack"
_DATA = "a folder or zip with a subfolder for each person, a .rec file, `demo`, `lfw`, `lfw:PATH` or `tfds:NAME`"


def build_parser() -> Parser:
    """The parser of every command."""
    parser = Parser(
        prog="facejax",
        description="Find, verify and recognise faces. A failure is one line on stderr, and exit status 2.",
        epilog="example: facejax verify first.jpg second.jpg",
    )
    parser.add_argument("--version", action="version", version=metadata.version("facejax"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str, *options: str, details: str = "") -> argparse.ArgumentParser:
        one = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}. {details}",
            epilog=f"example: facejax {name} {example}",
        )
        if "model" in options or name in ("lists", "rate", "rank", "export", "import", "name"):
            add_plugin_option(one)
        if "gallery" in options:
            one.add_argument("gallery", type=Path, help="the gallery's file")
        if "paths" in options:
            one.add_argument(
                "paths", nargs="+", type=Path, metavar="PATH", help=_MEDIA if "video" in options else _PATHS
            )
        if "video" in options:
            text = "how many frames of each second of a video to look at (default: 2)"
            one.add_argument("--frame-rate", type=float, metavar="N", help=text)
        if "model" in options or name == "detect":
            one.add_argument("--detector", help="yunet, or an SCRFD .onnx file (default: a pack's own, else yunet)")
        if "model" in options:
            default = "the gallery's own, else sface" if name in ("enroll", "identify") else "sface"
            one.add_argument("--model", help=f"{_MODEL} (default: {default})")
            crops = one.add_mutually_exclusive_group()
            crops.add_argument(
                "--aligned", action="store_true", help="the images are crops of the model's kind already"
            )
            crops.add_argument(
                "--template",
                dest="aligned",
                metavar="NAME",
                default=False,
                help="the images are crops of this template: arcface, dlib, orl, head, or a plugin's",
            )
        if "rate" in options:
            one.add_argument(
                "--false-accept-rate",
                type=_rates if name == "evaluate" else float,
                metavar="SHARE",
                help="of strangers, whom a gallery may name (default: 0.01)"
                + (
                    "; or of pairs, one or several as in 0.01,0.001, at which to give the true accepts"
                    if name == "evaluate"
                    else ""
                ),
            )
        if "draw" in options:
            one.add_argument(
                "--draw", type=Path, metavar="FOLDER", help="write marked-up copies of the photographs here"
            )
        if "json" in options:
            form = one.add_mutually_exclusive_group()
            form.add_argument("--json", action="store_true", help="print one JSON object a line")
            if "csv" in options:
                form.add_argument("--csv", action="store_true", help="print a table that is safe in a spreadsheet")
        return one

    command("detect", "find faces", "party.jpg --draw marked", "paths", "video", "draw", "json", "csv")

    embed = command("embed", "write embeddings to a file", "photos -o faces.npz", "paths", "model", details=_SUBJECT)
    columns = "`paths`, `embeddings`, `boxes`, `landmarks` and `scores`"
    embed.add_argument("-o", "--output", type=Path, required=True, help=f"a .npz file with {columns}")
    embed.add_argument("--all-faces", action="store_true", help="a row for every face, not only for the subject")

    status = f"Exit status: 0 same, 1 different, 2 cannot tell. {_SUBJECT}"
    verify = command(
        "verify", "say whether two photographs show one person", "a.jpg b.jpg", "model", "json", details=status
    )
    verify.add_argument("first", type=Path)
    verify.add_argument("second", type=Path)
    verify.add_argument(
        "--threshold", type=float, help="the largest distance that counts as the same (default: the model's)"
    )

    enroll = command(
        "enroll",
        "add people to a gallery",
        "team.db ada.jpg --name Ada",
        "gallery",
        "paths",
        "model",
        "json",
        details=_SUBJECT,
    )
    enroll.add_argument("--name", help="whose photographs these are (default: the folder's subfolders give the names)")
    enroll.add_argument("--face", type=_count, metavar="N", help="which face of a group photograph, from 1 at the left")

    identify = command(
        "identify",
        "name each face",
        "team.db party.jpg --draw marked",
        "gallery",
        "paths",
        "model",
        "rate",
        "video",
        "draw",
        "json",
        "csv",
    )
    identify.add_argument(
        "--top",
        type=_count,
        default=0,
        metavar="K",
        help="also give each face's K nearest people, each with the chance that a stranger would come as close",
    )
    identify.add_argument("--person", metavar="NAME", help="list only where this person is")

    cluster = command(
        "cluster",
        "group the faces of a collection by person",
        "photos -o groups",
        "paths",
        "model",
        "video",
        "json",
        "csv",
        details="No photograph is moved or changed. Run again, it embeds only the new ones.",
    )
    cluster.add_argument("-o", "--output", type=Path, required=True, help="a folder, for a page of contact sheets")

    name = command("name", "put groups from `cluster` into a gallery", "groups family.db 1=Ada 2=Bo", "json")
    name.add_argument("folder", type=Path, help="the output of `cluster`")
    name.add_argument("gallery", type=Path, help="the gallery's file")
    name.add_argument("names", nargs="+", type=_group_and_name, metavar="GROUP=NAME", help="as numbered on the page")
    name.add_argument("--without", action="append", default=[], metavar="PATH", help="leave out this file's faces")

    people = command("people", "list who is in a gallery", "team.db", "gallery", "json", "csv")
    people.add_argument("name", nargs="?", help="list this person's photographs instead")

    rename = command("rename", "rename a person, or merge two", "team.db Ada Ada_King", "gallery")
    rename.add_argument("old")
    rename.add_argument("new", help="if somebody has this name, the two become one")

    forget = command("forget", "erase a person or a photograph from a gallery", "team.db Ada", "gallery")
    forget.add_argument("name", nargs="?")
    forget.add_argument("--photo", type=Path, metavar="PATH", help="only the faces that were enrolled from this file")

    reembed = command(
        "reembed",
        "move a gallery to another model",
        "team.db --model sface -o team-sface.db",
        "gallery",
        "model",
        "json",
        details="It reads the photographs again, and lists the faces whose photographs are gone.",
    )
    reembed.add_argument("-o", "--output", type=Path, required=True, help="a new file")

    evaluate = command("evaluate", "measure a model's accuracy", "lfw --pairs view2", "model", "rate", "json")
    evaluate.add_argument("data", help=f"{_DATA}; or an InsightFace .bin file")
    protocol = evaluate.add_mutually_exclusive_group()
    protocol.add_argument(
        "--pairs", help="a list of pairs, or LFW's `view1` or `view2` (default: view1, or drawn at random)"
    )
    protocol.add_argument("--enrolled", type=int, metavar="N", help="measure identification, with N people enrolled")
    evaluate.add_argument("--protocol", metavar="NAME", help="a plugin's way of measuring, in place of these two")
    evaluate.add_argument("--groups", metavar="FILE", help="give error rates for each group; its rows are name,group")
    evaluate.add_argument("--scores", metavar="FILE.csv", help="write each pair's distance here")
    evaluate.add_argument("--roc", metavar="FILE.csv", help="write the points of the ROC curve here")
    evaluate.add_argument("--seed", type=_count, default=0, help="for drawing pairs or people")

    calibrate = command("calibrate", "set a model's thresholds on your own photographs", "photos -o my-model", "model")
    calibrate.add_argument("data", help=_DATA)
    calibrate.add_argument("-o", "--output", type=Path, required=True, help="a new folder, to give as --model")

    export = command("export", "write a model for onnxruntime", "runs/mine -o mine.onnx")
    export.add_argument("model", help=_MODEL)
    export.add_argument("-o", "--output", type=Path, required=True, help="a new .onnx file")

    imported = command(
        "import",
        "make a model of an ONNX network that needs its input set",
        "net.onnx --mean 0 --std 255 --bgr -o my-model",
        details="The network is given (pixel − mean) / std. If the defaults suit a file, give it as --model.",
    )
    imported.add_argument("file", type=Path)
    imported.add_argument("-o", "--output", type=Path, required=True, help="a new folder, to give as --model")
    for flag in ("--mean", "--std"):
        text = "from 0 to 255; one number, or three with commas (default: 127.5, unless the graph scales its input)"
        imported.add_argument(flag, type=reader((), 0.0), metavar="X", help=text)
    imported.add_argument("--bgr", action="store_true", help="the network takes blue first")
    imported.add_argument("--crop", metavar="NAME", help="the template of its faces (default: arcface)")

    reconstruct = command(
        "reconstruct", "rebuild a face from eigenfaces", "ada.jpg --model runs/eigenfaces -o out.png", "model"
    )
    reconstruct.add_argument("photo", type=Path)
    reconstruct.add_argument("--components", type=_count, help="how many eigenfaces to use (default: all the model's)")
    reconstruct.add_argument("-o", "--output", type=Path, help="default: PHOTO's name with -reconstructed.png, here")

    lists = command("lists", "write DeepID's detection, label and pair files", "lfw -o lists")
    lists.add_argument("data", help=_DATA)
    lists.add_argument("-o", "--output", type=Path, required=True, help="a folder")
    for part in ("train", "valid", "test"):
        lists.add_argument(
            f"--{part}", metavar="PAIRS", help=f"the pairs for {part}.txt (default: LFW's own, if it is LFW)"
        )

    compare = command("compare", "set runs side by side; seeds of one config share a line", "runs/*", "json")
    compare.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="the folders of finished runs")

    cache = command("cache", "show the size of the caches, or clear them", "--clear", "json")
    cache.add_argument("--clear", action="store_true", help="remove cached faces and programs; downloads stay")

    stylize = command(
        "stylize",
        "paint a photograph in the style of a painting",
        "me.jpg wave.jpg -o out.png",
        details="An interrupted run writes its best picture so far, and the same command resumes it.",
    )
    stylize.add_argument("content", type=Path)
    stylize.add_argument("styles", nargs="+", type=Path, metavar="STYLE")
    stylize.add_argument("-o", "--output", type=Path, required=True)
    stylize.add_argument("--preset", choices=list(PRESETS), default="default")
    stylize.add_argument("--save-every", type=_count, default=0, metavar="N", help="also write a picture every N steps")
    for setting in fields(Settings):
        default = setting.default
        flag = f"--{setting.name.replace('_', '-')}"
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        text = setting.metadata["help"] + (f" (default: {shown})" if shown != "" else "")
        if isinstance(default, bool):
            stylize.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        else:
            choices = setting.metadata["choices"] or None
            stylize.add_argument(
                flag, type=reader(default, 0.0), choices=choices, metavar=None if choices else "X", help=text
            )

    rate = command("rate", "collect your choices between faces, in a browser", "faces -o me.csv")
    rate.add_argument("data", help="a folder of photographs, or `demo`")
    rate.add_argument("-o", "--output", type=Path, required=True, help="a CSV file, which is added to if it exists")
    rate.add_argument("--goal", type=_count, default=200, help="where the progress bar ends (default: 200)")
    rate.add_argument("--features", default="", help="what pairs are chosen on (default: dlib-layers)")
    rate.add_argument("--port", type=_count, default=0, help="on 127.0.0.1 (default: any free one)")
    rate.add_argument("--no-browser", action="store_true", help="only print the address")

    rank = command("rank", "order faces by one person's taste", "runs/me photos", "json", details=_SUBJECT)
    rank.add_argument("model", help="the folder of a preference run")
    rank.add_argument("paths", nargs="+", type=Path, metavar="PATH", help=_PATHS)

    average = command("average", "make new faces by averaging two", "faces -o more-faces --count 76")
    average.add_argument("data", help="a folder of photographs, or `demo`")
    average.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    average.add_argument("--count", type=_count, default=76)
    average.add_argument("--seed", type=_count, default=0)
    for one in (rate, rank, average):
        one.add_argument("--aligned", action="store_true", help="the images are face crops already")
    return parser


def _rates(text: str) -> float | list[float]:
    rates = [float(rate) for rate in text.split(",")]
    return rates if len(rates) > 1 else rates[0]


def _group_and_name(text: str) -> tuple[int, str]:
    group, _, name = text.partition("=")
    if not (group.isdecimal() and len(group) < 10 and name):
        raise argparse.ArgumentTypeError(f"expected a group's number and a name, such as 1=Ada, not {text!r}")
    return int(group), name


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)
