"""Downloads from a server on 127.0.0.1. No test here may reach TCIA or IDC."""

import csv
import os
import shutil
import socket
import subprocess
import sys
import time
from collections import namedtuple

import pytest
from typer.testing import CliRunner

from lungops.cli import build_app
from lungops.errors import LungopsError, Outage
from lungops.stages.runner import run_stage
from lungops.warehouse.connect import URL_VARIABLE
from tests.sources.loopback import Archive, zipped

DEMO = '[cohorts.demo]\ncollection = "Demo"\n'
FAULTS = [500, 503, 429, "html", "cut", "short", "long", "flipped", "stall"]


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    resolve = socket.getaddrinfo

    def checked(host, *rest, **options):
        assert host == "127.0.0.1"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def archive(tmp_path):
    archive = Archive(tmp_path)
    yield archive
    archive.close()


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def night_of(make_night, archive, home):
    return lambda toml=DEMO, **settings: make_night(toml + "\n" + archive.settings(**settings), home)


@pytest.fixture
def download(night_of):
    """Run the stage and return what it computed, reused and failed."""

    def run(toml=DEMO, **settings):
        row = run_stage(night_of(toml, **settings), "download")
        return row.n_computed, row.n_reused, row.n_failed

    return run


def on_disk(home):
    """What ingest would see."""
    found = {}
    for path in home.glob("downloads/*/dicom/*/*/*.dcm*"):
        found.setdefault(path.parent.name, {})[path.name] = path.read_bytes()
    return found


def served(*series):
    return {one.uid: one.files for one in series}


def dry_run(home):
    result = CliRunner().invoke(build_app(), ["download", "--dry-run", "--home", str(home)], catch_exceptions=False)
    return result.output


@pytest.mark.parametrize("service", ["idc", "nbia"])
def test_only_the_collections_own_usable_series_are_fetched_once(archive, download, night_of, home, service):
    archive.page_size = 2
    wanted = [archive.add("1.1", "007", 5), archive.add("1.2", "007", 1, modality="RTSTRUCT"), archive.add("1.3", "7")]
    archive.add("1.4", "7", modality="PT")
    archive.add("1.5", "7", modality="SEG", is_analysis=True)
    archive.add("1.6", "7", collection="Other")
    assert download(service=service) == (3, 0, 0)
    assert on_disk(home) == served(*wanted)
    archive.heal()
    assert download(service=service) == (0, 3, 0)
    assert archive.requests == []
    assert night_of().db.rows("SELECT patient_id, status, service FROM downloads ORDER BY series_uid") == [
        ("007", "ready", service),
        ("007", "ready", service),
        ("7", "ready", service),
        ("7", "skipped", None),
    ]


def test_files_are_fetched_in_parallel(archive, download):
    archive.add("1.1", "A", 12)
    archive.delay_s = 0.1
    download(connections=4)
    assert 1 < archive.most_at_once <= 4


@pytest.mark.parametrize(
    ("service", "address", "faults"),
    [("idc", ".dcm", FAULTS), ("idc", "list-type", FAULTS[:6]), ("nbia", "getImage", [*FAULTS[:6], "flipped"])],
)
def test_passing_faults_are_retried(archive, download, home, service, address, faults):
    series = archive.add("1.1", "A", 1)
    for fault in faults:
        archive.fail(address, fault, times=1)
    assert download(service=service, retries=10, timeout_s=2) == (1, 0, 0)
    assert on_disk(home) == served(series)
    assert archive.asked(address) == len(faults) + 1


@pytest.mark.parametrize("fault", [500, 404, "html", "cut", "flipped"])
def test_a_partial_series_never_counts_as_done_and_is_resumed(archive, download, night_of, home, fault):
    good, bad = archive.add("1.1", "A"), archive.add("1.2", "B")
    archive.fail("1.2.3.dcm", fault)
    assert download(service="idc") == (1, 0, 1)
    assert on_disk(home) == served(good)
    assert archive.asked("1.2.3.dcm") == (1 if fault == 404 else 3)
    assert "1.2.3.dcm" in night_of().db.scalar("SELECT reason FROM downloads WHERE status = 'failed'")
    archive.heal()
    assert download(service="idc") == (1, 1, 0)
    assert on_disk(home) == served(good, bad)
    assert archive.asked(".dcm") == 1


@pytest.mark.parametrize(
    ("service", "damage"), [("idc", "count"), ("idc", "size"), ("nbia", "count"), ("nbia", "size")]
)
def test_a_series_that_differs_from_its_listing_fails(archive, night_of, home, service, damage):
    good, bad = archive.add("1.1", "A"), archive.add("1.2", "B")
    night = night_of(service=service)
    archive.nbia_listing = archive.reply("/nbia/getSeries?Collection=Demo")
    name, data = bad.files.popitem()
    if damage == "size":
        bad.files[name] = data + b"\0\0"
    assert run_stage(night, "download").n_failed == 1
    assert on_disk(home) == served(good)
    assert "where the listing has" in night.db.scalar("SELECT reason FROM downloads WHERE status = 'failed'")


@pytest.mark.parametrize(
    ("extras", "cause"),
    [({"1.2.1.dcm": b"other bytes"}, "does not match md5hashes"), ({"../../escaped.dcm": b"x"}, "outside its folder")],
)
def test_a_bad_archive_of_nbia_fails(archive, download, night_of, tmp_path, extras, cause):
    archive.add("1.1", "A")
    archive.add("1.2", "B", extras=extras)
    assert download(service="nbia") == (1, 0, 1)
    assert cause in night_of().db.scalar("SELECT reason FROM downloads WHERE status = 'failed'")
    assert not list(tmp_path.rglob("escaped.dcm"))


def test_nbia_delivers_what_idc_lacks_or_fails_to(archive, download, night_of, home, tmp_path):
    series = [archive.add("1.1", "A"), archive.add("1.2", "B"), archive.add("1.3", "C", in_idc=False)]
    archive.add("1.4", "D")
    archive.fail("1.2.3.dcm", 403)
    manifest = tmp_path / "basket.tcia"
    manifest.write_text("downloadServerUrl=ignored\r\nListOfSeriesToDownload=\r\n1.1\r\n1.2\r\n1.3\r\n1.1\r\n1.99\r\n")
    assert download(f'[cohorts.demo]\nseries = "{manifest}"') == (3, 0, 1)
    assert on_disk(home) == served(*series)
    assert night_of().db.column("SELECT coalesce(service, reason) FROM downloads ORDER BY series_uid") == [
        "idc",
        "nbia",
        "nbia",
        "No service knows this series.",
    ]


@pytest.mark.parametrize("n_series", [1, 40])
def test_services_that_are_down_are_an_outage_and_soon(archive, download, n_series):
    for number in range(n_series):
        archive.add(f"1.{number}", f"P{number}", 1)
    archive.fail("/", 503)
    archive.delay_s = 0.01
    with pytest.raises(Outage, match="answered 503"):
        download(connections=1, retries=0)
    assert archive.asked("list-type") < 20
    archive.heal()
    assert download() == (n_series, 0, 0)


def test_series_that_keep_failing_do_not_block_every_night(archive, download):
    archive.add("1.1", "A")
    for number in range(10):
        archive.add(f"2.{number}", "B", 1)
    archive.fail("/2.", 500)
    with pytest.raises(Outage):
        download(service="idc", retries=0, connections=1)
    assert download(service="idc", retries=0) == (0, 1, 10)


def test_a_killed_download_leaves_no_partial_series_and_is_resumed(archive, download, night_of, home):
    series = archive.add("1.1", "A")
    archive.fail("1.1.3.dcm", "stall")
    url = night_of(connections=1).db.engine.url.render_as_string(hide_password=False)
    command = [sys.executable, "-c", "from lungops.cli import main; main()", "download", "--home", home]
    with subprocess.Popen(command, env=os.environ | {URL_VARIABLE: url}) as process:
        while not archive.asked("1.1.3.dcm") and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert archive.asked(".dcm") == 3 and on_disk(home) == {}
    archive.heal()
    assert download() == (1, 0, 0)
    assert on_disk(home) == served(series)
    assert archive.asked(".dcm") == 1


def test_a_narrower_choice_hides_series_and_a_wider_one_brings_them_back(archive, download, home):
    a, b, c = (archive.add(f"1.{number}", name) for number, name in enumerate("ABC"))
    assert download(DEMO + "limit = 2") == (2, 0, 0)
    assert on_disk(home) == served(a, b)
    assert download(DEMO + 'patients = ["C", "A"]') == (1, 1, 0)
    assert on_disk(home) == served(a, c)
    assert download(DEMO + 'exclude = ["A"]') == (0, 2, 0)
    assert on_disk(home) == served(b, c)


def test_damaged_and_revised_series_are_fetched_again(archive, download, home):
    damaged, _ = archive.add("1.1", "A"), archive.add("1.2", "B")
    download()
    next(home.rglob("1.1.2.dcm")).write_bytes(b"cut")
    revised = archive.add("1.2", "B", 2)
    archive.heal()
    assert download() == (2, 0, 0)
    assert on_disk(home) == served(damaged, revised)
    assert archive.asked(".dcm") == 1


def test_a_listed_patient_id_cannot_leave_the_folder(archive, download, home):
    series = [archive.add("1.1", "../../A"), archive.add("1.2", ".."), archive.add("1.3", "/B")]
    download()
    assert on_disk(home) == served(*series)


@pytest.mark.parametrize("service", ["idc", "nbia"])
def test_a_seg_is_followed_to_its_ct(archive, download, home, service):
    archive.add("1.0", "A-no-outline")
    archive.add("1.1", "B")
    ct = archive.add("1.2", "B", study_uid="1.8")
    seg = archive.add("1.3", "B", 1, modality="SEG", refers_to=ct.uid)
    archive.add("1.4", "C")
    archive.add("1.5", "C", 1, modality="SEG")
    download(DEMO + 'scans = "outlined"\nlimit = 1', service=service)
    assert on_disk(home) == served(ct, seg)


@pytest.mark.parametrize("service", ["idc", "nbia"])
def test_only_series_with_boxes_are_fetched(archive, download, home, service):
    boxed, _, _ = archive.add("1.1", "X-A"), archive.add("1.2", "X-A"), archive.add("1.3", "X-B")
    archive.add("1.4", "X-C")
    archive.site["boxes.zip"] = zipped({"Annotation/A/1.1.3.xml": "<annotation/>", "Annotation/C/1.4.1.xml": "<a/>"})
    toml = DEMO + 'scans = "thinnest"\nannotations_url = "boxes.zip"\nid_prefix = "X-"\npatients = ["A", "B"]'
    assert download(toml, service=service) == (1, 0, 0)
    assert on_disk(home) == served(boxed)
    assert [path.name for path in (home / "downloads/demo/dicom").rglob("*.xml")] == ["1.1.3.xml"]


def test_boxes_on_disk_choose_the_series_in_place_of_the_archive(archive, download, home, tmp_path):
    first, second = archive.add("1.1", "A"), archive.add("1.2", "A")
    toml = DEMO + f'scans = "thinnest"\nannotations_url = "absent.zip"\nboxes = "{tmp_path}/boxes"'
    with pytest.raises(Outage, match="has no boxes"):
        download(toml)
    (tmp_path / "boxes/A").mkdir(parents=True)
    for name, expected in [("1.1.1.xml", served(first)), ("1.2.1.xml", served(first, second))]:
        (tmp_path / "boxes/A" / name).touch()
        download(toml)
        assert on_disk(home) == expected
    assert not list(home.rglob("*.xml"))


def test_a_series_gets_one_lidc_reading_the_corrected_one(archive, download, home):
    archive.add("1.1", "A", extras={"069.xml": "<old/>"})
    names = {"161-resubmitted-correction.xml": "1.1", "x/161.xml": "1.1", "x/162.xml": "1.2"}
    archive.site["xml.zip"] = zipped(
        {name: f"<SeriesInstanceUid>{uid}</SeriesInstanceUid>" for name, uid in names.items()}
    )
    download(DEMO + 'annotations_url = "xml.zip"', service="nbia")
    assert [path.name for path in (home / "downloads/demo/dicom").rglob("*.xml")] == ["161-resubmitted-correction.xml"]


def test_a_clinical_table_is_kept_only_if_it_is_one(archive, night_of):
    archive.add("1.1", "A")
    archive.site["table.csv"] = b"patient_id,age\nA,60\n"
    night = night_of(DEMO + 'clinical_url = "table.csv"')
    table = night.settings.cohorts["demo"].clinical
    archive.fail("table.csv", "html", times=4)
    with pytest.raises(Outage, match=r"web page.*clinical_url"):
        run_stage(night, "download")
    assert not table.exists()
    run_stage(night, "download")
    assert table.read_bytes() == archive.site["table.csv"]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (DEMO + 'patients = ["a"]', "no patient is 'a'. Ids look like 'A'"),
        (DEMO + 'modalities = ["MR"]', "CT is not in `modalities`"),
        (DEMO.replace('"Demo"', '"Dem"'), "no collection is called 'Dem'"),
    ],
)
def test_a_choice_that_finds_nothing_is_an_error(archive, download, toml, message):
    archive.add("1.1", "A")
    with pytest.raises(LungopsError, match=message):
        download(toml)


def test_a_download_that_cannot_fit_is_refused_before_it_starts(archive, download, monkeypatch):
    archive.add("1.1", "A")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(100))
    with pytest.raises(LungopsError, match="GB free"):
        download()
    assert archive.requests == []


def test_a_cohort_on_disk_downloads_nothing(archive, download, home):
    assert download('[cohorts.lung1]\npreset = "nsclc-radiomics"\ndicom = "mine"') == (0, 0, 0)
    assert archive.requests == [] and not (home / "downloads").exists()


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("nsclc-radiomics", ["422 patients, 844 series (422 CT, 422 RTSTRUCT)", "27.5 GB", "CC BY-NC 3.0", "Aerts"]),
        ("nsclc-radiogenomics", ["144 patients, 293 series (149 CT, 144 SEG)", "21.8 GB", "estimate"]),
        ("lung-pet-ct-dx", ["(881 CT)", "78.4 GB", "estimate", "CC BY 4.0"]),
        ("lidc-idri", ["1,010 patients, 1,018 series (1,018 CT)", "128.4 GB"]),
    ],
)
def test_the_dry_run_prints_size_and_licence_from_the_recorded_listings(archive, real_data, home, preset, expected):
    listing = real_data / "tables/idc" / f"series_{preset.replace('-', '_')}.csv"
    home.mkdir()
    (home / "lungops.toml").write_text(f'[cohorts.public]\npreset = "{preset}"\n' + archive.settings(listing))
    output = dry_run(home)
    assert [text for text in expected if text not in output] == [], output
    assert archive.requests == [] and [path.name for path in home.iterdir()] == ["lungops.toml"]


def test_nbias_recorded_listing_gives_the_same_choice(archive, real_data, home):
    archive.nbia_listing = (real_data / "tables/nbia/lung1_getSeries.json").read_bytes()
    home.mkdir()
    (home / "lungops.toml").write_text(
        '[cohorts.lung1]\npreset = "nsclc-radiomics"\n' + archive.settings(service="nbia")
    )
    assert "844 series (422 CT, 422 RTSTRUCT)\n  Size: 27.5 GB" in dry_run(home)


def real_night(night_of, toml, **settings):
    night = night_of("workers = 1\n" + toml, **settings)
    run_stage(night, "download")
    run_stage(night, "ingest")
    return night.db


def test_lung1_from_a_preset_to_lesion_and_labels(archive, night_of, real_data):
    listing = real_data / "tables/idc/series_nsclc_radiomics.csv"
    uuids = {
        row["SeriesInstanceUID"]: row["crdc_series_uuid"] for row in csv.DictReader(listing.read_text().split("\n"))
    }
    for folder in (real_data / "lung1-001/NSCLC-Radiomics").glob("*/*/*"):
        series = archive.add_folder(folder, "NSCLC-Radiomics")
        series.uuid = uuids[series.uid]
    archive.site = {path.name: path.read_bytes() for path in (real_data / "tables/clinical").iterdir()}
    archive.page_size = 50
    archive.fail("1-077.dcm", "cut", times=1)
    toml = '[cohorts.lung1]\npreset = "nsclc-radiomics"\nlimit = 1\n[tasks.survival_2y]\ntrain = "lung1"'
    db = real_night(night_of, toml, listing=listing, service="idc")
    assert db.rows("SELECT n_voxels, value FROM lesions JOIN lesion_labels USING (lesion_id)") == [(54_639, 1)]
    assert db.rows("SELECT step, n_found, n_kept FROM cohort_flow LIMIT 2") == [
        ("series downloaded", 3, 2),
        ("files read", 135, 135),
    ]


def test_lidc_from_a_preset_to_its_malignancy_label(archive, night_of, real_data):
    readings = sorted((real_data / "lidc-0001").rglob("*.xml"), key=lambda path: path.name)
    archive.add_folder(readings[1].parent, "LIDC-IDRI", extras={"069.xml": readings[1].read_bytes()})
    archive.site = {path.name: path.read_bytes() for path in (real_data / "tables/clinical").iterdir()}
    archive.site["LIDC-XML-only.zip"] = zipped({f"tcia-lidc-xml/185/{p.name}": p.read_bytes() for p in readings})
    toml = '[cohorts.lidc]\npreset = "lidc-idri"\n[tasks.malignancy]\ntrain = "lidc"'
    db = real_night(night_of, toml, service="nbia")
    assert db.rows("SELECT patient_id, n_readers, value FROM lesions JOIN labels USING (lesion_id, patient_id)") == [
        ("LIDC-IDRI-0001", 4, 1)
    ]
    assert db.column("SELECT DISTINCT status FROM files") == ["ready"]


def test_lung_pet_ct_dx_from_a_preset_to_its_histology_label(archive, night_of, real_data):
    for folder in (real_data / "petctdx-a0002/Lung-PET-CT-Dx").glob("*/*/*"):
        archive.add_folder(folder, "Lung-PET-CT-Dx")
    archive.add("1.1", "Lung_Dx-A0002", collection="Lung-PET-CT-Dx")
    archive.site = {path.name: path.read_bytes() for path in (real_data / "tables/clinical").iterdir()}
    boxes = {f"Annotation/A0002/{p.name}": p.read_bytes() for p in (real_data / "petctdx-a0002").rglob("*.xml")}
    archive.site["Lung-PET-CT-Dx-Annotations-XML-Files-rev12222020.zip"] = zipped(boxes)
    db = real_night(night_of, '[cohorts.dx]\npreset = "lung-pet-ct-dx"\n[tasks.adenocarcinoma]\ntrain = "dx"')
    assert db.column("SELECT status FROM downloads ORDER BY 1") == ["ready", "ready", "skipped"]
    assert db.rows("SELECT patient_id, value FROM lesion_labels") == [("Lung_Dx-A0002", 1)]


def test_the_radiogenomics_preset_follows_a_real_seg_of_another_collection(archive, night_of, real_data):
    study = next((real_data / "lidc-0001").rglob("069.xml")).parent.parent
    for folder in (next(study.glob("*.89314.*")), next(study.glob("1.3.*"))):
        ct = archive.add_folder(folder, "NSCLC Radiogenomics")
    archive.add("1.1", ct.patient_id, collection=ct.collection, study_uid=ct.study_uid)
    db = real_night(night_of, '[cohorts.lung2]\npreset = "nsclc-radiogenomics"\nclinical_url = ""')
    assert db.column("SELECT series_uid FROM downloads WHERE status = 'skipped'") == ["1.1"]
    assert db.rows("SELECT status, mask_format FROM lesions") == [("ready", "seg")]
