from fractions import Fraction

import av
import numpy as np
import pytest

from densejudge import UserError, read_episodes
from tests.support.datasets import numbered_frames, numbers_on, write_video, write_video_apart

LONG_GROUPS = {"g": "12", "bf": "3"}
QUIET_X265 = {"x265-params": "log-level=none:keyint=12:open-gop=1"}


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", LONG_GROUPS),
        ("a.mp4", "libx264", {"x264-params": "keyint=12:open-gop=1:scenecut=0"}),
        ("a.mkv", "libx264", LONG_GROUPS),
        ("a.mov", "libx265", QUIET_X265),
        ("a.webm", "libvpx-vp9", {"g": "12"}),
        ("a.AVI", "mpeg4", {"g": "12"}),
        ("a.avi", "libx264", LONG_GROUPS),
        ("12:30 抽屉 100%03d.MP4", "libsvtav1", {"g": "12", "preset": "12"}),
    ],
)
@pytest.mark.parametrize("irregular", [False, True])
def test_every_frame_is_exact_alone_and_in_any_order(tmp_path, name, codec, options, irregular):
    write = write_video_apart if codec == "libsvtav1" else write_video
    random = np.random.default_rng(0)
    times = np.cumsum(random.integers(1, 4, 50) * 100) if irregular else None
    path = write(tmp_path / "with space" / name, numbered_frames(50), codec, options, times)
    [episode] = read_episodes(path)
    order = [*random.permutation(50), 7, 7]
    assert len(episode) == 50
    assert numbers_on(episode.frames(order)) == order
    assert [numbers_on(episode.frames([frame]))[0] for frame in range(50)] == list(range(50))


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
@pytest.mark.parametrize("mirrored", [False, True])
def test_phone_footage_is_turned_upright(tmp_path, turns, mirrored):
    upright = numbered_frames(3, first=5)
    upright[:, :8] = 0  # so that upside down shows
    stored = np.rot90(upright[:, :, ::-1] if mirrored else upright, -turns, axes=(1, 2))
    write_video(tmp_path / "a.mp4", stored, rotation=90 * turns, mirrored=mirrored)
    assert np.array_equal(read_episodes(tmp_path)[0].frames([0, 1, 2]) > 127, upright > 127)


def test_one_frame_is_an_episode(tmp_path):
    [episode] = read_episodes(write_video(tmp_path / "a.mp4", numbered_frames(1, first=9)))
    assert numbers_on(episode.frames([-1])) == [9]


@pytest.mark.parametrize(
    ("name", "kept"),
    [("a.mp4", 0.0), ("a.mp4", 0.3), ("a.mp4", 0.9), ("a.mkv", 0.7), ("a.avi", 0.3)],
)
def test_a_cut_off_file_is_refused_not_read_short(tmp_path, name, kept):
    noise = np.random.default_rng(0).integers(0, 256, (40, 64, 64, 3), np.uint8)
    path = write_video(tmp_path / name, noise, index_first=name == "a.mp4")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=f"{name}: the video is broken"):
        read_episodes(path)


def every_number(path):
    [episode] = read_episodes(path)
    return [numbers_on(episode.frames([frame]))[0] for frame in range(len(episode))]


@pytest.mark.parametrize("pixel_format", ["yuv420p10le", "gray", "yuv444p"])
def test_any_pixel_format_comes_back_as_8_bit_colour(tmp_path, pixel_format):
    path = write_video(tmp_path / "a.mp4", numbered_frames(2, 5), pixel_format=pixel_format)
    assert every_number(path) == [5, 6]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_variable_rate_is_given_as_its_mean_whatever_the_header_says(tmp_path, name):
    times = np.cumsum([100, 400] * 20) - 100
    path = write_video(tmp_path / name, numbered_frames(40), "mpeg4", {"g": "12"}, times)
    assert read_episodes(path)[0].fps == pytest.approx(4, rel=0.05)


def test_frames_that_an_edit_list_hides_are_not_in_the_episode(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered_frames(6), milliseconds=range(-200, 400, 100))
    assert every_number(path) == [2, 3, 4, 5]


def test_two_frames_with_one_time_are_still_two_frames(tmp_path):
    path = write_video(tmp_path / "a.mkv", numbered_frames(4), "ffv1", {"g": "1"}, [0, 99, 99, 200])
    assert every_number(path) == [0, 1, 2, 3]


def test_a_size_that_changes_midway_is_scaled_to_the_first(tmp_path):
    with av.open(tmp_path / "a.webm", "w") as container:
        stream = container.add_stream("libvpx", rate=10, width=64, height=32)
        for number, scale in enumerate([1, 2]):
            encoder = av.CodecContext.create("libvpx", "w")
            encoder.width, encoder.height = 64 * scale, 32 * scale
            encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 10)
            frame = av.VideoFrame.from_ndarray(numbered_frames(1, 5 + number)[0])
            frame.pts = number
            for packet in encoder.encode(frame):
                packet.stream = stream
                container.mux(packet)
    assert numbers_on(read_episodes(tmp_path)[0].frames([1, 0])) == [6, 5]


def test_a_tag_that_is_not_utf8_does_not_matter(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered_frames(2))
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert every_number(path) == [0, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ffconcat version 1.0\nfile real.mp4\n", "a list of other files"),
        ("version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
    ],
)
def test_text_under_a_videos_name_is_named_for_what_it_is(tmp_path, text, cause):
    write_video(tmp_path / "real.mp4", numbered_frames(2))
    (tmp_path / "text.mp4").write_text(text)
    assert cause in read_episodes(tmp_path).skipped["text"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mp4", {"movflags": "frag_keyframe"}),
        ("a.mkv", {}),
        ("a.mkv", {"live": "1"}),
    ],
)
def test_a_cut_is_found_beside_sound_and_without_a_count_of_frames(tmp_path, name, options):
    path = tmp_path / name
    with av.open(path, "w", options=options) as container:
        pictures = container.add_stream("libx264", 10, {"g": "8"}, width=64, height=32)
        sound = container.add_stream("aac", 8000, layout="mono")
        noise = np.random.default_rng(0).random((1, 48000), np.float32)  # it outlasts the pictures
        samples = av.AudioFrame.from_ndarray(noise, "fltp", "mono")
        samples.sample_rate, samples.pts = 8000, 0
        for pixels in numbered_frames(40):
            container.mux(pictures.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux([*pictures.encode(), *sound.encode(samples), *sound.encode()])
    assert every_number(path) == list(range(40))
    contents = path.read_bytes()
    for kept in (0.4, 0.5, 0.6):
        path.write_bytes(contents[: int(kept * len(contents))])
        with pytest.raises(UserError, match="cut off"):
            read_episodes(path)


def test_data_that_a_phone_appends_to_a_video_is_no_cut(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered_frames(3))
    path.write_bytes(path.read_bytes() + b"a trailer of the maker's own")
    assert every_number(path) == [0, 1, 2]
