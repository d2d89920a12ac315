"""Download plans for CBIS-DDSM: entries that fetch their files into memory when a build reaches them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mammoview import atomic_files
from mammoview.errors import SourceError
from mammoview.images import readers
from mammoview.sources import cbis
from mammoview.sources.cbis import descriptions, idc, nbia
from mammoview.sources.cbis.descriptions import ImageDescription, LesionDescription
from mammoview.sources.cbis.image_entries import ImageSeries, build_crop_entry, build_image_entry
from mammoview.sources.cbis.ordering import order_by_class
from mammoview.sources.cbis.services import MAX_LIST_BYTES, FileSelection, SeriesFetcher, SeriesService
from mammoview.sources.entries import RemoteEntry, SourceEntries
from mammoview.sources.http_download import HttpClient, TransferCallback, call_with_retries
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.cases import SourceEntry
from mammoview.values.image import Mammogram

# No list states the size of a crop. This is the mean pixel count of 3,558 of them, at 16 bits.
MEAN_CROP_BYTES = 532_000

LICENSE_TEXT = f"""\
CBIS-DDSM is published by The Cancer Imaging Archive under the Creative Commons Attribution 3.0 licence. \
A clinic may use it. Credit it wherever you show or publish it, and do not try to identify its patients.

{cbis.ATTRIBUTION}"""


@dataclass(frozen=True)
class ServiceUrls:
    """The URLs of a download. A service whose URL is None is not used."""

    tables: str
    idc_index: str | None = None
    idc_bucket: str | None = None
    nbia: str | None = None


DEFAULT_URLS = ServiceUrls(cbis.TABLES_URL, idc.INDEX_URL, idc.BUCKET_URL, nbia.SERVICE_URL)


@dataclass(frozen=True)
class DownloadPlan:
    """The entries of a download, with totals. A repeated build fetches only what the library lacks."""

    remote_entries: tuple[RemoteEntry, ...]

    @property
    def entries(self) -> SourceEntries:
        return SourceEntries(self.remote_entries)

    @property
    def patient_count(self) -> int:
        return len({entry.patient_id for entry in self.remote_entries})

    @property
    def lesion_count(self) -> int:
        return sum(len(entry.diagnosis.lesions) for entry in self.remote_entries)

    @property
    def size_bytes(self) -> int:
        """An estimate for crops, and an upper bound for whole images."""
        return sum(entry.size_bytes for entry in self.remote_entries)

    @property
    def summary(self) -> str:
        """A sentence that states the counts and the download size."""
        size = (
            f"{self.size_bytes / 1e9:.1f} GB" if self.size_bytes >= 1e8 else f"{self.size_bytes / 1e6:.1f} MB"
        )
        patients, lesions = (
            _format_count(self.patient_count, "patient"),
            _format_count(self.lesion_count, "lesion"),
        )
        if any(entry.extent == "crop" for entry in self.entries):
            return f"Crops of {lesions} of {patients}: about {size} to download."
        images = _format_count(len(self.entries), "whole image")
        return f"{images} of {patients}, with {lesions}: up to {size} to download."


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@dataclass(frozen=True)
class DownloadChoices:
    """The two download plans that the user can choose between. Both are in the order of `order_by_class`."""

    crops: DownloadPlan
    whole_images: DownloadPlan


def fetch_crop_entries(directory: Path, progress: ProgressCallback = ignore_progress) -> SourceEntries:
    """Return an entry for each lesion's crop. `build_from_entries` downloads them into a library."""
    return fetch_download_choices(directory, progress=progress).crops.entries


def fetch_download_choices(
    directory: Path, urls: ServiceUrls | None = None, *, progress: ProgressCallback = ignore_progress
) -> DownloadChoices:
    """Return the download plans, without fetching any image. `urls` defaults to `DEFAULT_URLS`.

    The description tables and the series list, a few MB, are downloaded and cached in `directory`.
    """
    urls, cache = urls or DEFAULT_URLS, _ListCache(directory, progress)
    images = _fetch_descriptions(cache, urls.tables)
    sizes, services = _connect_services(cache, urls)
    images = order_by_class(images)
    factory = _EntryFactory(SeriesFetcher(services), sizes)
    crops = [
        factory.build_remote_crop_entry(image, lesion)
        for image in images
        for lesion in image.lesions
        if sizes.keys() & lesion.series_uids
    ]
    whole_images = [
        factory.build_remote_image_entry(image) for image in images if sizes.keys() & image.series_uids
    ]
    if not crops and not whole_images:
        raise SourceError(f"The series list in {directory} has none of the series in CBIS-DDSM's tables.")
    return DownloadChoices(DownloadPlan(tuple(crops)), DownloadPlan(tuple(whole_images)))


class _ListCache:
    """A directory of downloaded lists. A response that does not parse, such as a login page, is discarded."""

    def __init__(self, directory: Path, progress: ProgressCallback) -> None:
        self.directory, self._progress, self._client = directory, progress, HttpClient()

    def load_list[Parsed](
        self, file_name: str, url: str, parse: Callable[[Path], Parsed], json_body: object = None
    ) -> Parsed:
        """Return `parse` of the cached file, downloading it first if it is missing or invalid."""
        path = self.directory / file_name
        with suppress(SourceError):
            if path.exists():
                return parse(path)

        def report_progress(byte_count: int) -> None:
            self._progress("Downloading CBIS-DDSM's lists", 0, 0)

        fetch = partial(
            self._client.fetch_body, url, report_progress, max_bytes=MAX_LIST_BYTES, json_body=json_body
        )
        body = call_with_retries(fetch, report_progress, max_retry_count=1)
        self.directory.mkdir(parents=True, exist_ok=True)
        with atomic_files.replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(body)
            try:
                return parse(temporary_path)
            except SourceError as error:
                raise SourceError(f"What {url} sent is not CBIS-DDSM's {file_name}.") from error


def _fetch_descriptions(cache: _ListCache, tables_url: str) -> list[ImageDescription]:
    return descriptions.merge_image_descriptions(
        image
        for name in cbis.TABLE_FILE_NAMES
        for image in cache.load_list(name, f"{tables_url.rstrip('/')}/{name}", descriptions.read_table)
    )


def _connect_services(cache: _ListCache, urls: ServiceUrls) -> tuple[dict[str, int], list[SeriesService]]:
    """Return the size in bytes of each series by UID, and the services in order of preference."""
    services: list[SeriesService] = [nbia.NbiaService(urls.nbia)] if urls.nbia else []
    errors = []
    if urls.idc_index and urls.idc_bucket:
        try:
            index = cache.load_list(
                "idc-series.json",
                urls.idc_index,
                lambda path: idc.parse_index(path.read_bytes()),
                idc.INDEX_QUERY,
            )
            sizes = {uid: round(row.size_mb * 1e6) for uid, row in index.items()}
            return sizes, [idc.IdcService(urls.idc_bucket, index), *services]
        except SourceError as error:
            errors.append(str(error))
    if urls.nbia:
        try:
            url = nbia.build_series_list_url(urls.nbia)
            return cache.load_list(
                "series.json", url, lambda path: nbia.parse_series_sizes(path.read_bytes())
            ), services
        except SourceError as error:
            errors.append(str(error))
    raise SourceError(" ".join(errors) or "The download has neither IDC URLs nor an NBIA URL.")


@dataclass(frozen=True)
class _DownloadedSeries:
    """The `ImageSeries` of one file in memory, or of none. `change_token` is the series UID."""

    change_token: str
    content: bytes = field(default=b"", repr=False)

    def iter_images(self) -> Iterator[Mammogram]:
        if self.content:
            yield readers.decode_mammogram(self.content, self.change_token)


@dataclass(frozen=True)
class _EntryFactory:
    fetcher: SeriesFetcher
    sizes: Mapping[str, int]

    def build_remote_crop_entry(self, image: ImageDescription, lesion: LesionDescription) -> RemoteEntry:
        uid = min(self._filter_listed(lesion.series_uids), key=self.sizes.__getitem__)

        def build_entry(series: Mapping[str, ImageSeries]) -> SourceEntry:
            return build_crop_entry(image, lesion, series[uid])

        return self._build_remote_entry(build_entry, [uid], [uid], "smallest", MEAN_CROP_BYTES)

    def build_remote_image_entry(self, image: ImageDescription) -> RemoteEntry:
        image_uid = self._filter_listed(image.series_uids)[0]
        lesion_uids = list(
            filter(None, (self._filter_listed(lesion.series_uids) for lesion in image.lesions))
        )
        fetched_uids = [image_uid, *(max(uids, key=self.sizes.__getitem__) for uids in lesion_uids)]
        return self._build_remote_entry(
            partial(build_image_entry, image),
            [image_uid, *(uid for uids in lesion_uids for uid in uids)],
            fetched_uids,
            "largest",
            sum(self.sizes[uid] for uid in fetched_uids),
        )

    def _filter_listed(self, uids: Sequence[str]) -> list[str]:
        return [uid for uid in uids if uid in self.sizes]

    def _build_remote_entry(
        self,
        build_entry: Callable[[Mapping[str, ImageSeries]], SourceEntry],
        listed_uids: Sequence[str],
        fetched_uids: Sequence[str],
        selection: FileSelection,
        size_bytes: int,
    ) -> RemoteEntry:
        """Return an entry that fetches `fetched_uids`. All `listed_uids` are part of its change token."""
        empty_series = {uid: _DownloadedSeries(uid) for uid in listed_uids}

        def fetch_entry(on_transfer: TransferCallback) -> SourceEntry:
            series = {
                uid: _DownloadedSeries(uid, self.fetcher.fetch_file(uid, selection, on_transfer))
                for uid in fetched_uids
            }
            return build_entry(empty_series | series)

        return RemoteEntry.from_template(build_entry(empty_series), fetch_entry, size_bytes)
