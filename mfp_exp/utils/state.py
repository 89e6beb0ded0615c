"""The user's secrets. They are stored outside every `out`, so that sharing one reveals none."""

import hmac
import os
import secrets
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from mfp_exp.errors import InputError
from mfp_exp.utils.atomic import replace_atomically

STATE_VARIABLE = "MFP_STATE_DIR"
KEY_FILE, KEY_BYTES = "digest.key", 32


def get_state_directory() -> Path:
    """Return `MFP_STATE_DIR` or its default. It exists, and holds the digest key."""
    if configured := os.environ.get(STATE_VARIABLE):
        return _initialize_directory(Path(configured).expanduser())
    try:
        return _initialize_directory(Path.home() / ".local" / "state" / "mfp_exp")
    except (OSError, RuntimeError):
        # Exported, so that a sweep's workers compute the same job keys.
        temporary = os.environ[STATE_VARIABLE] = tempfile.mkdtemp(prefix="mfp_exp-")
        print(
            f"warning: the home directory is not writable, so the state directory is {temporary}. "
            f"Set {STATE_VARIABLE} for later runs to reuse or resume this one",
            file=sys.stderr,
        )
        return _initialize_directory(Path(temporary))


def compute_keyed_digest(message: bytes) -> str:
    """Return an HMAC of `message`, against which nobody without the key can test a candidate."""
    path = get_state_directory() / KEY_FILE
    key = path.read_bytes()
    if len(key) != KEY_BYTES:
        raise InputError(f"{path} has {len(key)} bytes, expected {KEY_BYTES}: delete it")
    return hmac.digest(key, message, "sha256").hex()


def _initialize_directory(directory: Path) -> Path:
    path = directory / KEY_FILE
    if not path.exists():
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(directory / ".digest.lock"):
            if not path.exists():
                with replace_atomically(path) as temporary_path:
                    temporary_path.touch(mode=0o600)
                    temporary_path.write_bytes(secrets.token_bytes(KEY_BYTES))
    return directory
