import shutil
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import facejax
from benchmarks.video import write_video
from facejax.albums import updating
from facejax.io import video

CLIP = "video/head-pose-face-detection-female-and-male.gif"


def counting(count):
    """Frames whose grey level tells their number, with a white corner at the top left."""
    frames = np.arange(count, dtype=np.uint8)[:, None, None, None] * np.ones((48, 64, 3), np.uint8)
    frames[:, :16, :16] = 255
    return frames


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".ts"])
def test_frames_are_sampled_at_their_times(tmp_path, suffix):
    frames = list(facejax.read_frames(write_video(tmp_path / f"a{suffix}", counting(100), 25), frame_rate=2))
    assert [frame.time for frame in frames] == [0, 0.52, 1, 1.52, 2, 2.52, 3, 3.52]
    np.testing.assert_allclose([frame.pixels[40, 40, 0] for frame in frames], [25 * x.time for x in frames], atol=3)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_is_followed(tmp_path, turns):
    stored = [np.ascontiguousarray(np.rot90(frame, -turns)) for frame in counting(2)]
    (frame,) = facejax.read_frames(write_video(tmp_path / "a.mp4", stored, 25, rotation=90 * turns))
    assert frame.pixels.shape == (48, 64, 3) and frame.pixels[4, 4, 0] > 240


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_a_video_cut_short_gives_what_it_holds_and_says_so(tmp_path, rng, capsys, name, options):
    path = write_video(tmp_path / name, rng.integers(256, size=(100, 48, 64, 3), dtype=np.uint8), 10, **options)
    assert len(list(facejax.read_frames(path, 1))) == 10 and not capsys.readouterr().err
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 4 <= len(list(facejax.read_frames(path, 1))) <= 6 and "cut short" in capsys.readouterr().err


def test_what_is_no_video_gets_one_line(tmp_path, monkeypatch):
    whole = write_video(tmp_path / "whole.mp4", counting(50), 10)
    playlist = b"ffconcat version 1.0\nfile whole.mp4\n"
    for content in (b"", b"text", whole.read_bytes()[:1000], playlist):
        (tmp_path / "a.mp4").write_bytes(content)
        with pytest.raises(facejax.PhotoError, match=r"a\.mp4: it is cut short, damaged or not a video"):
            list(facejax.read_frames(tmp_path / "a.mp4"))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(facejax.PhotoError, match="video extra"):
        list(facejax.read_frames(whole))


def test_fuzzed_videos_give_frames_or_one_line(tmp_path, rng):
    clean = np.frombuffer(write_video(tmp_path / "a.mp4", counting(10), 10).read_bytes(), np.uint8)
    outcomes = set()
    for _ in range(300):
        content = clean.copy()
        content[rng.integers(len(content), size=4)] = rng.integers(256, size=4)
        (tmp_path / "a.mp4").write_bytes(content.tobytes())
        try:
            outcomes.add(all(frame.pixels.size for frame in facejax.read_frames(tmp_path / "a.mp4")))
        except facejax.PhotoError:
            outcomes.add(None)
    assert outcomes == {True, None}


def test_only_an_animated_gif_is_a_video(tmp_path):
    first, *others = map(Image.fromarray, counting(3))
    first.save(tmp_path / "still.gif")
    first.save(tmp_path / "moving.GIF", append_images=others, duration=500)
    assert not video.is_video(tmp_path / "still.gif") and video.is_video(tmp_path / "moving.GIF")
    assert [frame.time for frame in facejax.read_frames(tmp_path / "moving.GIF")] == [0, 0.5, 1]


@pytest.mark.parametrize("turns", [0, 3])
def test_two_people_turning_their_heads_appear_once_each(run, real, turns):
    frames = [frame.pixels for frame in facejax.read_frames(real / CLIP, 100)]
    write_video("clip.mp4", (np.ascontiguousarray(np.rot90(x, -turns)) for x in frames), 12, rotation=90 * turns)
    Image.fromarray(frames[0]).save("frame.png")
    for number, name in enumerate(("Left", "Right"), 1):
        run("enroll", "g.db", "frame.png", "--face", number, "--name", name)
    lines, _ = run("identify", "g.db", "clip.mp4", "--json")
    lines.sort(key=lambda line: line["faces"][0]["box"])
    assert [(x["faces"][0]["name"], x["time"], x["end"]) for x in lines] == [("Left", 0, 4.5), ("Right", 0, 4.5)]
    lines, _ = run("detect", "clip.mp4", "--frame-rate=1", "--json")
    assert [(line["time"], len(line["faces"])) for line in lines] == [(second, 2) for second in range(5)]


def test_cuts_and_absences_end_an_appearance(run, lfw, tmp_path):
    colin, hugo = (facejax.read_image(lfw(name, 20))[50:200, 64:186] for name in ("Colin_Powell", "Hugo_Chavez"))
    Path("album").mkdir()
    write_video("album/a.mp4", [colin, colin, hugo, hugo, *[0 * hugo] * 4, colin], 1)
    facejax.Gallery("g.db").enroll(lfw("Colin_Powell", 11), "Colin")
    found = [(match.name, seen.time, seen.end) for seen, match in facejax.Gallery("g.db").identify_video("album/a.mp4")]
    assert found == [("Colin", 0, 1), (None, 2, 3), ("Colin", 8, 8)]
    lines, _ = run("cluster", "album", "-o", "groups", "--json")
    assert [(line["group"], line["time"]) for line in lines] == [(1, 0), (None, 2), (1, 8)]
    run("name", "groups", "g.db", "1=Colin")
    assert [line.get("time") for line in run("people", "g.db", "Colin", "--json")[0]][::2] == [None, 8]
    (moved,), _ = run("reembed", "g.db", "--model=dlib", "-o", "new.db", "--json", status=2)
    assert moved["moved"] == 1 and len(moved["left_behind"]) == 2


def test_reading_goes_on_past_damage_and_joins(tmp_path, rng, capsys):
    path = write_video(tmp_path / "a.mp4", counting(100), 10)
    with av.open(path) as container:
        position = [packet.pos for packet in container.demux()][15]
    path.write_bytes(path.read_bytes()[:position] + b"\xff" * 4 + path.read_bytes()[position + 4 :])
    assert len(list(facejax.read_frames(str(path)))) >= 19 and "damaged" in capsys.readouterr().err
    joined = write_video(tmp_path / "a.ts", counting(100), 10)
    joined.write_bytes(2 * joined.read_bytes())
    assert [frame.time for frame in facejax.read_frames(joined, 1)] == list(range(20))


def test_a_gif_cut_anywhere_is_reported(tmp_path, capsys):
    first, *others = map(Image.fromarray, counting(3))
    first.save(tmp_path / "a.gif", append_images=others, duration=500)
    whole = (tmp_path / "a.gif").read_bytes()
    read = 0
    for length in range(len(whole)):
        (tmp_path / "a.gif").write_bytes(whole[:length])
        if video.is_video(tmp_path / "a.gif") and whole[length - 1] != ord(";"):
            read += len(list(facejax.read_frames(tmp_path / "a.gif")))
            assert "cut short" in capsys.readouterr().err
    assert read


def test_only_videos_are_read_again_at_another_rate_and_a_cut_one_always(run, lfw, rng, monkeypatch):
    Path("album").mkdir()
    shutil.copy(lfw("Colin_Powell", 11), "album")
    path = write_video(Path("album/a.mkv"), rng.integers(256, size=(40, 48, 64, 3), dtype=np.uint8), 10)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut short" in run("cluster", "album", "-o", "groups", status=2)[1]
    monkeypatch.setattr(updating, "_faces_in_photograph", None)
    for rate in (2, 1):
        assert "cut short" in run("cluster", "album", "-o", "groups", "--frame-rate", rate, status=2)[1]
