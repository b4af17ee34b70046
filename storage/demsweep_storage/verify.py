"""Finding damage."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple

from demsweep_storage.cube import FILES, NOTES, Cube, Damage, open_cube, read_file
from demsweep_storage.encoding import checksum, pack_json, unpack
from demsweep_storage.errors import DamageError, StoreError
from demsweep_storage.lease import current_holder
from demsweep_storage.manifest import Block
from demsweep_storage.markers import marker_key
from demsweep_storage.stores import Store


def verify(store: Store) -> tuple[Cube, list[Damage]]:
    """Check every committed byte."""
    cube = open_cube(store, heed_noted_damage=False)
    damage = (
        cube.damage
        + damaged_chunks(cube, cube.markers)
        + _damaged_files(cube)
        + _damaged_notes(store)
        + _broken_seal(cube)
    )
    return cube, list({it.key: it for it in damage}.values())


def note_damage(store: Store, damage: list[Damage]) -> None:
    """Tell readers which cells not to count, until a writer mends them."""
    holder = current_holder(store)
    if holder is None or not holder.is_alive():
        with suppress(StoreError):  # the cube may be read-only
            if damage:
                store.put(f"{NOTES}/damage", pack_json([astuple(it) for it in damage]))
            else:
                store.delete(f"{NOTES}/damage")


def damaged_chunks(cube: Cube, blocks: Iterable[Block]) -> list[Damage]:
    def check(block: Block) -> list[Damage]:
        found = []
        for slot in cube.markers.get(block, {}):
            try:
                cube.read(block, slot)
            except DamageError:
                key = cube.manifest.chunk_key(block, slot)
                found.append(Damage(key, _problem(cube.store.get(key)), block, slot))
        return found

    with ThreadPoolExecutor(4) as pool:
        return [damage for found in pool.map(check, blocks) for damage in found]


def _damaged_files(cube: Cube) -> list[Damage]:
    found = []
    for digest in cube.manifest.files:
        try:
            read_file(cube.store, digest)
        except DamageError:
            found.append(Damage(f"{FILES}/{digest}", _problem(cube.store.get(f"{FILES}/{digest}"))))
    return found


def _damaged_notes(store: Store) -> list[Damage]:
    found = []
    for key in store.keys(NOTES):
        try:
            if (data := store.get(key)) is not None:
                unpack(data)
        except DamageError as error:
            found.append(Damage(key, str(error)))
    return found


def _broken_seal(cube: Cube) -> list[Damage]:
    if (seal := cube.seal()) is None:
        return []
    found = []
    for key, expected in seal["checksums"].items():
        data = cube.store.get(key)
        if data is None or checksum(data) != expected:
            found.append(Damage(key, _problem(data)))
    if seal["filled"]:
        for block in cube.manifest.blocks():
            wanted = cube.manifest.wanted(block)
            if any((cube.done(block, slot) < wanted).any() for slot in cube.manifest.slots()):
                found.append(Damage(marker_key(block), _problem(cube.store.get(marker_key(block))), block))
    return found if cube.seal() == seal else []  # a writer may have come meanwhile


def _problem(data: bytes | None) -> str:
    return "is missing" if data is None else "fails its checksum"
