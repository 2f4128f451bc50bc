"""Text collections, as sparse word counts."""

import contextlib
import io
import re
import tarfile
from collections import Counter

import numpy as np
import scipy.sparse

from shiftlab.datasets.labelled import Labelled
from shiftlab.datasets.sources import Source
from shiftlab.errors import DataError, InputError, suggestion

SPAM = {
    "labeled_train": "01b9387df5a2667f63da943a904de64724299c30090a7ed3e58c906b66bca4e5",
    "labeled_tune": "f287f89f2abdc5d02f72b939cfd73f6d2b73ecddc9f2d8b0ddfef383a61a0d0b",
    "u00_eval_lab": "76bbd7d5051e7ed93be6863e9e1ea760c0438c33f4d40aab9a89bb572845eff2",
    "u00_tune": "4ae039bde3d1b42ad5dccd03b62b9df45c9efcf80f28dc2ddde8b1bf3b89d26a",
    "u01_eval_lab": "a21a0445b71b71e7d91efe130c584caa39fe63ef133e87e36459bbd1d1f89da2",
    "u01_tune": "00eac32369d8a8cbb235bfeff5586d92afe70a522e6d735f667ceff4d1ea904e",
    "u02_eval_lab": "9461963d0e8eb85913407adbac88d246ec65e17c44b0dcf3f0f59952793a7d52",
    "u03_eval_lab": "7915d1b155869bb36af5b2c5abcfa3589c925c21d62e684d8290b4ece9cac466",
    "u04_eval_lab": "fc0cdaa2f5fea06da1480accf3af65f88089dc6b8792a2dc0cfefc25917ed12f",
    "u05_eval_lab": "a343292f4d43c520063931e797e737010c9e4e83ef01ab8533556a16e670ab22",
    "u06_eval_lab": "82744c9c20869350ed3d55981550122c7f440cdeb5d4ad4da7349b304c61e37f",
    "u07_eval_lab": "a3fabecfc03a4a1ea8b140e4ddd86683cb1103791e93aa0b9b70cf16f7e31e53",
    "u08_eval_lab": "1c0defafcade34aebaba6738ecc1871fea53266335e743c47f6c95a1d570c2d9",
    "u09_eval_lab": "f556f2fe4606f56f7a8319409e9f8fe117782df95ab104dc749624f2da2a5114",
    "u10_eval_lab": "c9fb683897630b9a43348eef1eb2b3195434daf0ba5944b57dd51ef1093dae81",
    "u11_eval_lab": "9a4692ba855e6201f76344bb2e79056db0caaca58a6532e1bb58cb690b0a26b4",
    "u12_eval_lab": "e31ba5fddad7f05b1260c6f04ed88a43a7f73ebb81dfc5189cfa2163b00900aa",
    "u13_eval_lab": "f024308b6454ee7735ddbfbfe87c0e011e93d15040a7181ab64680a022cb2434",
    "u14_eval_lab": "a291c4b52a2445f388e17bcb2c61660287d087a94e2d1f1a6fd796b59e91dad6",
}
SPAM_A = {
    "labeled_train": None,  # verified by its archive's checksum
    "labeled_tune_half": "adaba7f493ca598d4aed55dbd1e7087825767bed5a2f38b6c673ea3dfa756def",
    "u00_eval_lab": "b067310a31af5f551efd2a26adc3f9c487fbeb20fc3322116924edde2f265088",
    "u00_tune": "2e8333935c3a02c949e81ff3fa11fc59dbde99c241776de256af95afc2c268f6",
    "u01_eval_lab": "094636b62ea46b02fb4744200f40b65e3ad11134e1c59ef2bae5ef807c7e4ef4",
    "u02_eval_lab": "b63c35f64a9fcdeb6bd26503520f5f081f7356ffdf2876b91575c4c4fe456f07",
}
SPAM_SITE = "http://www.ecmlpkdd2006.org:80"
WAYBACK_SITE = "https://web.archive.org/web"
SPAM_ARCHIVES = {  # the Wayback Machine's timestamp, and the SHA-256
    "data_task_a": (
        "20060429084857",
        "916e4d07ba526391bab3a8d2e873cd8e3ebae838203c53d3626bf67e2e96cdfc",
    ),
    "data_task_b": ("2006", None),  # a partial timestamp selects the nearest capture
    "evaluation_data_labeled": (
        "20060617074214",
        "dda675d372a516e3fd1daeb893a41b9542c904593dc02c87a9d18ae7da49dd7f",
    ),
}
NEWS_URL = "https://ndownloader.figshare.com/files/5975967"
NEWS = Source(
    "newsgroups/20news-bydate.tar.gz",
    NEWS_URL,
    "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
    mirrors=("http://qwone.com/~jason/20Newsgroups/20news-bydate.tar.gz",),
)
NEWS_EXTRACT = Source(
    "newsgroups/20news-bydate-4groups.tar.gz",
    NEWS_URL,
    "b56b092bd254427e01649727b7c27f4e7139a1ee1c70393e39aa6f8dab59d53b",
)


def spam_inboxes(tuning: bool = False) -> tuple[Labelled, list[Labelled]]:
    """Task B of the ECML/PKDD 2006 Discovery Challenge: 100 public emails, and 15 users' inboxes.

    The label is +1 for spam. `tuning` gives the task's other 100 emails and 2 inboxes, whose
    words are numbered differently. Compiled by Steffen Bickel.
    """
    names = [name for name in SPAM if name.endswith("tune") == tuning]
    train, *inboxes = _counted([_emails(_spam("b", name)) for name in names])
    return train, inboxes


def spam_task_a(tuning: bool = False) -> tuple[Labelled, list[Labelled]]:
    """Task A of that challenge, as in §10.7.3: 4,000 public emails, and 3 inboxes of 2,500.

    `tuning` gives other public emails and 1 inbox, whose words are numbered differently: those of
    `task_a_labeled_tune.tf`, or of its extract `task_a_labeled_tune_half.tf` if only that is there.
    """
    sources = [_spam("a", name) for name in SPAM_A if ("tune" in name) == tuning]
    full_tuning_set = _spam("a", "labeled_tune")
    if tuning and (full_tuning_set.find() or not sources[0].find()):
        sources[0] = full_tuning_set
    train, *inboxes = _counted([_emails(source) for source in sources])
    return train, inboxes


def has_spam_task_a(download: bool = False) -> bool:
    """Whether a data folder holds task A's training emails, `ecml2006/task_a_labeled_train.tf`.

    With `download`, a missing file is first downloaded if possible, with the tuning emails.
    """
    training_set = _spam("a", "labeled_train")
    if download and not training_set.find():
        with contextlib.suppress(DataError):
            training_set.read()
            _spam("a", "labeled_tune").read()
    return training_set.find() is not None


def _spam(task: str, name: str) -> Source:
    archive = "evaluation_data_labeled" if "eval" in name else f"data_task_{task}"
    timestamp, archive_sha256 = SPAM_ARCHIVES[archive]
    original_url = f"{SPAM_SITE}/{archive}.zip"
    return Source(
        f"ecml2006/task_{task}_{name}.tf",
        f"{WAYBACK_SITE}/{timestamp}id_/{original_url}",
        (SPAM_A if task == "a" else SPAM).get(name),
        mirrors=(original_url,),
        archive_sha256=archive_sha256,
    )


def _emails(source: Source) -> list[tuple[int, dict]]:
    emails = []
    for number, line in enumerate(source.read().splitlines(), 1):
        if row := line.replace(b":", b" ").split():
            try:
                counts = dict(zip(row[1::2], map(float, row[2::2]), strict=True))
                emails.append(({1: 1, -1: -1}[int(row[0])], counts))
            except (KeyError, ValueError):
                raise DataError(
                    f"Line {number} of {source.name} is not a label of 1 or -1 and word:count "
                    f"pairs. Replace the file from {source.url}."
                ) from None
    if not emails:
        raise DataError(f"{source.name} is empty. Replace it from {source.url}.")
    return emails


def newsgroups(negative: str, positive: str) -> tuple[Labelled, Labelled]:
    """The earlier and the later posts of two of the 20 Newsgroups, without their headers.

    Collected by Ken Lang, and split by date by Jason Rennie.
    """
    source = NEWS_EXTRACT if NEWS_EXTRACT.find() and not NEWS.find() else NEWS
    posts, groups = {}, set()
    with tarfile.open(fileobj=io.BytesIO(source.read())) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            folder, group, number = member.name.split("/")
            groups.add(group)
            if group in (negative, positive) and (stream := archive.extractfile(member)):
                body = stream.read().partition(b"\n\n")[2].lower()
                posts[folder, group, number] = Counter(re.findall(b"[a-z]{2,}", body))
    for group in {negative, positive} - groups:
        raise InputError(f"{source.name} has no group {group!r}. {suggestion(group, groups)}")
    train, test = _counted(
        [
            [
                (1 if key[1] == positive else -1, posts[key])
                for key in sorted(posts)
                if key[0].endswith(part)
            ]
            for part in ("train", "test")
        ]
    )
    return train, test


def _counted(collections: list[list[tuple[int, dict]]]) -> list[Labelled]:
    """Collections of (label, {word: count}) as matrices with one vocabulary."""
    words = sorted(
        {word for documents in collections for _, counts in documents for word in counts}
    )
    column, tables = {word: place for place, word in enumerate(words)}, []
    for documents in collections:
        entries = [
            (n, i, column[w]) for i, (_, own) in enumerate(documents) for w, n in own.items()
        ]
        values, *where = zip(*entries, strict=True)
        x = scipy.sparse.csr_array((values, where), (len(documents), len(words)), float)
        tables.append(Labelled(x, np.array([label for label, _ in documents])))
    return tables
