"""How the user wants results written, and the names that follow from it."""

from dataclasses import dataclass
from pathlib import Path

from twinsr.errors import TwinsrError
from twinsr.images import SUFFIXES, WRITTEN_SUFFIXES
from twinsr.media.names import VIDEO_SUFFIXES, WRITTEN_VIDEO_SUFFIXES

_WRITTEN = (*WRITTEN_SUFFIXES, *WRITTEN_VIDEO_SUFFIXES)
_USUAL = "png, jpg, tif, webp, heic, avif, mpo, jps, mp4, mov or mkv"


@dataclass(frozen=True)
class Saving:
    format: str | None = None
    """For a folder of results: png, jpg, tif, webp, heic, avif, mpo, jps, mp4, mov, mkv, or 'same' as each input."""
    codec: str | None = None
    """h264, hevc, av1, or a hardware encoder such as hevc_nvenc. By default HEVC stays HEVC, and the rest is H.264."""
    quality: int | None = None
    """From 1 to 100, for the lossy formats. The default is 95 for JPEG, and 68 (CRF 16) for video."""
    overwrite: bool = False
    """Replace files that twinsr did not write. An input is never replaced."""

    def check(self) -> None:
        if self.quality is not None and not 1 <= self.quality <= 100:
            raise TwinsrError(f"--quality {self.quality} is out of range: give 1 to 100")
        if self.format and not self.keeps_format and self._suffix not in _WRITTEN:
            raise TwinsrError(f"no format '{self.format}': choose same, {_USUAL}")
        if self.codec:
            from twinsr.media.encoders import encoder_named  # FFmpeg is slow to load

            encoder_named(self.codec)

    @property
    def keeps_format(self) -> bool:
        return self._suffix == ".same"

    def asked_suffix(self, video: bool) -> str | None:
        """The suffix of `format`, if that is one for this kind of input."""
        return self._suffix if self._suffix in _written(video) else None

    def suffix_for(self, source: Path, video: bool) -> str:
        """Matroska takes whatever sound the other containers held."""
        if asked := self.asked_suffix(video):
            return asked
        if (video or self.keeps_format) and source.suffix.lower() in _written(video):
            return source.suffix
        return ".mkv" if video else ".png"

    def check_file(self, output: Path, video: bool) -> None:
        """Refuse an -o that names a file which this input cannot become."""
        if self.format:
            raise TwinsrError(f"the suffix of {output} already gives its format: leave out --format, or give a folder")
        if output.suffix.lower() not in _written(video):
            kind = "a video as mp4, mov or mkv" if video else f"pictures as {_USUAL.partition(', mp4')[0]}"
            raise TwinsrError(f"cannot write {output}: save {kind}")

    def check_suits(self, kinds: set[bool]) -> None:
        """Refuse a format or codec that fits none of the inputs. `kinds` says of each whether it is a video."""
        if self.codec and kinds == {False}:
            raise TwinsrError("--codec is for video: for pictures, give --format, or a file's name with -o")
        if self.format and not self.keeps_format and kinds and not any(map(self.asked_suffix, kinds)):
            inputs = "videos" if True in kinds else "pictures"
            raise TwinsrError(f"the inputs are {inputs}, and cannot become {self.format}: choose another --format")

    @property
    def _suffix(self) -> str:
        return f".{self.format}".replace("..", ".").lower()


DEFAULT_SAVING = Saving()


def names_a_file(output: Path) -> bool:
    return output.suffix.lower() in (*SUFFIXES, *VIDEO_SUFFIXES) and not output.is_dir()


def _written(video: bool) -> tuple[str, ...]:
    return WRITTEN_VIDEO_SUFFIXES if video else WRITTEN_SUFFIXES
