"""A workspace's amendments. No input could rebuild them, so a spare copy is kept."""

import logging

from fairsid.errors import InputError
from fairsid.store.amendments import Amendments
from fairsid.store.lock import writing
from fairsid.store.manifest import is_sound
from fairsid.store.store import Store, copy_of

logger = logging.getLogger(__name__)


def current_amendments(store: Store) -> Amendments:
    """Damaged or missing ones are mended first."""
    if not store.folder.exists():
        return Amendments()
    with writing(store):
        folder, spare = store.current("amendment"), store.current("spare-amendment")
        if (folder and is_sound(folder)) or not (folder or spare):
            return Amendments.load(folder)
        if not (spare and is_sound(spare)):
            raise InputError(
                f"{folder or spare} is damaged, and it lists the hidden and added items.\n"
                "Restore it. Or delete the files amendment and spare-amendment in registry/, and "
                "then hide and add those items again."
            )
        logger.warning("The lists of hidden and added items were damaged, and are mended.")
        store.set_current("amendment", copy_of(spare))
        return Amendments.load(store.current("amendment"))


def set_amendments(store: Store, amendments: Amendments) -> None:
    # The spare first, so that it never lacks a recall.
    store.set_current("spare-amendment", amendments.save, keep_previous=False)
    store.set_current("amendment", amendments.save)
