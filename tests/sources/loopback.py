"""A stand-in on 127.0.0.1 for IDC's buckets, NBIA and TCIA's site, which can be told to misbehave."""

import csv
import hashlib
import io
import json
import threading
import time
import uuid
import zipfile
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian

WEB_PAGE = b"<!DOCTYPE html><html><body>Down for maintenance</body></html>"


def md5(data):
    return hashlib.md5(data).hexdigest()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def generated_instance(sop_uid, refers_to=None):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.ImageComments = CTImageStorage, sop_uid, "generated " * 100
    if refers_to:
        dataset.ReferencedSeriesSequence = [Dataset()]
        dataset.ReferencedSeriesSequence[0].SeriesInstanceUID = refers_to
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


@dataclass
class Held:
    """A series that the server has."""

    uid: str
    patient_id: str
    files: dict
    modality: str = "CT"
    study_uid: str = "1.9"
    collection: str = "Demo"
    in_idc: bool = True
    is_analysis: bool = False
    uuid: str = field(default_factory=lambda: str(uuid.uuid4()))
    extras: dict = field(default_factory=dict)
    """What else NBIA's archive holds."""

    @property
    def size(self):
        return sum(map(len, self.files.values()))


class Archive:
    def __init__(self, folder):
        self.folder = folder
        self.series = {}
        self.site = {}
        self.requests = []
        self.page_size = 1000
        self.delay_s = 0
        self.nbia_listing = None
        self.most_at_once = self._at_once = 0
        self._faults = []
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.archive = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add(self, uid, patient_id, n_files=3, refers_to=None, **more):
        files = {f"{uid}.{n}.dcm": generated_instance(f"{uid}.{n}", refers_to) for n in range(1, n_files + 1)}
        self.series[uid] = Held(uid, patient_id, files, **more)
        return self.series[uid]

    def add_folder(self, folder, collection, **more):
        """Serve the real series in a folder."""
        paths = sorted(folder.glob("*.dcm"))
        first = pydicom.dcmread(paths[0], stop_before_pixels=True)
        files = {path.name: path.read_bytes() for path in paths}
        uid = first.SeriesInstanceUID
        self.series[uid] = Held(uid, first.PatientID, files, first.Modality, first.StudyInstanceUID, collection, **more)
        return self.series[uid]

    def fail(self, pattern, how, times=10**6):
        """Spoil the next replies to addresses that hold `pattern`."""
        self._faults.append([pattern, how, times])

    def heal(self):
        self._faults.clear()
        self.requests.clear()

    def asked(self, pattern):
        return sum(pattern in request for request in self.requests)

    def settings(self, listing=None, **more):
        """Return `[download]`, with every address on this server."""
        values = {
            "idc_url": f"{self.url}/s3",
            "nbia_url": f"{self.url}/nbia",
            "tcia_url": f"{self.url}/site",
            "idc_listing": str(listing or self._idc_listing()),
            "backoff_s": 0,
            "retries": 2,
            "connections": 4,
        }
        return "[download]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in (values | more).items())

    def _idc_listing(self):
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        text.write(
            "collection_id,analysis_result_id,PatientID,StudyInstanceUID,SeriesInstanceUID,Modality,sop_class_name,"
            "instanceCount,series_size_MB,license_short_name,aws_bucket,crdc_series_uuid\n"
        )
        for one in (one for one in self.series.values() if one.in_idc):
            ids = (one.collection.lower().replace("-", "_").replace(" ", "_"), "ai_masks" * one.is_analysis)
            rest = (one.modality, "Storage", len(one.files), one.size / 1e6, "CC BY 4.0", "bucket", one.uuid)
            writer.writerow((*ids, one.patient_id, one.study_uid, one.uid, *rest))
        path = self.folder / f"listing-{md5(text.getvalue().encode())}.csv"
        if not path.exists():
            path.write_text(text.getvalue())
        return path

    def begin(self, address):
        """Note the request, and return the fault that it meets."""
        with self._lock:
            self.requests.append(address)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            fault = next((fault for fault in self._faults if fault[0] in address and fault[2]), [None, None, 1])
            fault[2] -= 1
        time.sleep(self.delay_s)
        with self._lock:
            self._at_once -= 1
        return fault[1]

    def reply(self, address):
        url = urlsplit(address)
        query = dict(parse_qsl(url.query))
        match unquote(url.path).split("/")[1:]:
            case ["site", name]:
                return self.site[name]
            case ["s3", _] if query["list-type"] == "2":
                return self._page(query["prefix"], int(query.get("continuation-token", "0+").rstrip("+")))
            case ["s3", _, folder, name]:
                return self._by_uuid()[folder].files[name]
            case ["nbia", "getSeries"]:
                return self.nbia_listing or self._get_series(query)
            case ["nbia", "getSOPInstanceUIDs"]:
                files = self.series[query["SeriesInstanceUID"]].files.values()
                uids = [pydicom.dcmread(io.BytesIO(data)).SOPInstanceUID for data in files]
                return json.dumps([{"SOPInstanceUID": uid} for uid in uids]).encode()
            case ["nbia", "getImageWithMD5Hash"]:
                one = self.series[query["SeriesInstanceUID"]]
                hashes = "Filename,MD5Hash\n" + "".join(f"{name},{md5(data)}\n" for name, data in one.files.items())
                return zipped({"LICENSE": b"terms", "md5hashes.csv": hashes} | one.files | one.extras)
        raise KeyError(address)

    def _by_uuid(self):
        return {one.uuid: one for one in self.series.values()}

    def _page(self, prefix, start):
        one = self._by_uuid().get(prefix.rstrip("/"))
        files, end = list(one.files.items()) if one else [], start + self.page_size
        entries = "".join(
            f"<Contents><Key>{prefix}{name}</Key><ETag>&quot;{md5(data)}&quot;</ETag><Size>{len(data)}</Size></Contents>"
            for name, data in files[start:end]
        )
        more = f"<NextContinuationToken>{end}+</NextContinuationToken>" * (end < len(files))
        namespace = "http://s3.amazonaws.com/doc/2006-03-01/"
        return f'<?xml version="1.0"?><ListBucketResult xmlns="{namespace}">{more}{entries}</ListBucketResult>'.encode()

    def _get_series(self, query):
        rows = [
            {
                "SeriesInstanceUID": one.uid,
                "StudyInstanceUID": one.study_uid,
                "PatientID": one.patient_id,
                "Modality": one.modality,
                "ImageCount": len(one.files),
                "FileSize": one.size,
            }
            | ({"ThirdPartyAnalysis": "yes"} if one.is_analysis else {})
            for one in self.series.values()
            if one.collection == query.get("Collection") or one.uid == query.get("SeriesInstanceUID")
        ]
        return json.dumps(rows).encode() if rows else b""


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        fault = self.server.archive.begin(self.path)
        try:
            status, body = 200, self.server.archive.reply(self.path)
        except KeyError:
            status, body = 404, b""
        if wanted := self.headers.get("Range"):
            status, body = 206, body[: int(wanted.split("-")[1]) + 1]
        if isinstance(fault, int):
            status, body = fault, b"sorry"
        half = len(body) // 2
        flipped = body[:half] + bytes(byte ^ 1 for byte in body[half : half + 1]) + body[half + 1 :]
        body = {"html": WEB_PAGE, "short": body[:half], "long": body * 2, "flipped": flipped}.get(fault, body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.close_connection = fault in ("cut", "stall")
        self.wfile.write(body[:half] if self.close_connection else body)
        if fault == "stall":
            self.rfile.read(1)  # Returns when the client gives up.

    def log_message(self, *args):
        pass
