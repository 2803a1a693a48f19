"""glTF, GLB and OBJ files. Each picture is compared with one that is laid out by hand."""

import base64
import json
import warnings
from itertools import permutations

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from PIL import Image

from framefit.engine import Camera, Light, Mesh, MeshRenderer, load_scene
from framefit.engine.rendering.mesh_files.reading import reading
from framefit.inference import FramefitWarning, InputError

RED, GREEN, BLUE, WHITE, BLACK = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255] * 3, [0] * 3
CORNERS = np.array([[RED, GREEN], [BLUE, WHITE]], "u1")
SQUARE = np.array([(-8, -8, 0), (8, -8, 0), (8, 8, 0), (-8, 8, 0)], "f4")


@pytest.fixture
def eye(app):
    """A unit is a pixel, and the origin is at (32, 24)."""
    eye = app.scene.create_object(position=(0, 0, 50))
    eye.add_component(Camera(orthographic_size=24))
    return eye


@pytest.fixture
def square(tmp_path):
    """A function that writes a glTF file of one square, with changes to its JSON. A picture lies beside it."""
    picture = Image.fromarray(CORNERS.repeat(8, 0).repeat(8, 1))
    picture.putalpha(Image.fromarray(np.array([[255, 255], [255, 102]], "u1").repeat(8, 0).repeat(8, 1)))
    picture.save(tmp_path / "four cölours.png")
    arrays = [
        (SQUARE, 5126, "VEC3"),
        (np.array([(0, 255), (255, 255), (255, 0), (0, 0)], "u1"), 5121, "VEC2"),
        (np.full((4, 4), (65535, 14146, 0, 65535), "u2"), 5123, "VEC4"),
        (np.array([0, 1, 2, 0, 2, 3], "u2"), 5123, "SCALAR"),
    ]
    uris = [f"data:application/octet-stream;base64,{base64.b64encode(each[0]).decode()}" for each in arrays]

    def write(material=None, primitive=None, **changes):
        plain = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 3, "material": 0} | (primitive or {})
        tree = {
            "asset": {"version": "2.0"},
            "buffers": [{"uri": uri, "byteLength": each[0].nbytes} for uri, each in zip(uris, arrays, strict=True)],
            "bufferViews": [{"buffer": index, "byteLength": each[0].nbytes} for index, each in enumerate(arrays)],
            "accessors": [
                {"bufferView": index, "count": len(array), "componentType": code, "type": kind, "normalized": index < 3}
                for index, (array, code, kind) in enumerate(arrays)
            ],
            "images": [{"uri": "four%20c%C3%B6lours.png"}],
            "textures": [{"source": 0}],
            "materials": [textured() if material is None else material],
            "meshes": [{"primitives": [{key: value for key, value in plain.items() if value is not None}]}],
            "nodes": [{"mesh": 0}],
            "scenes": [{"nodes": [0]}],
        }
        (path := tmp_path / "square.gltf").write_text(json.dumps(tree | changes))
        return path

    return write


def textured(transform=None, **more):
    placing = {"extensions": {"KHR_texture_transform": transform}} if transform else {}
    return {"pbrMetallicRoughness": {"baseColorTexture": {"index": 0} | placing}} | more


def painted(*color, **more):
    return {"pbrMetallicRoughness": {"baseColorFactor": color}} | more


def picture_with(*squares):
    """Each square is its left, its top, and the colours of its quarters."""
    picture = np.zeros((48, 64, 3))
    for left, top, colors in squares:
        quarters = np.broadcast_to(colors, (2, 2, 3)).repeat(8, 0).repeat(8, 1)
        picture[max(top, 0) : top + 16, left : left + 16] = quarters[max(-top, 0) :]
    return picture


def check(app, *squares):
    assert_allclose(app.capture_frame(), picture_with(*squares), atol=1)


@pytest.mark.parametrize("name", ["bäll 1.GLB", "bäll 1.obj"])
def test_vertex_colours_that_trimesh_wrote_are_drawn_as_given(app, eye, tmp_path, name):
    ball = trimesh.creation.icosphere(1, radius=8)
    ball.visual.vertex_colors = np.where(ball.vertices[:, 1:2] > 0, (200, 60, 30, 255), (20, 90, 160, 255))
    ball.export(tmp_path / name)
    assert app.scene.load_object(tmp_path / name, position=(-16, 0, 0)).name == "bäll 1"
    app.scene.create_object(position=(16, 0, 0)).add_component(MeshRenderer(mesh=Mesh.load(str(tmp_path / name))))
    assert_allclose(app.capture_frame()[[[18], [28]], [16, 48]], [[(200, 60, 30)] * 2, [(20, 90, 160)] * 2], atol=1)


@pytest.mark.parametrize(
    ("material", "primitive", "colors"),
    [
        (textured(), {}, CORNERS),
        (textured(), {"mode": 6, "indices": None}, CORNERS),
        (textured(alphaMode="MASK"), {}, [[RED, GREEN], [BLUE, BLACK]]),
        (textured(alphaMode="MASK", alphaCutoff=0.3), {}, CORNERS),
        (textured(alphaMode="BLEND"), {}, [[RED, GREEN], [BLUE, [102] * 3]]),
        (textured({"offset": [0.5, 0]}), {}, CORNERS[:, ::-1]),
        (textured({"rotation": np.pi / 2, "offset": [0, 1]}), {}, np.rot90(CORNERS, -1)),
        (painted(0.2159, 0.001, 1, 0.5), {}, (128, 3, 255)),
        (painted(1, 1, 1, 0.2, alphaMode="BLEND"), {}, 51),
        (painted(1, 1, 1, 0.2, alphaMode="MASK"), {}, 0),
        (painted(0.2159, 1, 1, 1), {"attributes": {"POSITION": 0, "COLOR_0": 2}}, (128, 128, 0)),
    ],
)
def test_a_material_is_drawn_as_gltf_defines_it(app, eye, square, material, primitive, colors):
    app.scene.load_object(square(material, primitive))
    check(app, (24, 16, colors))


NESTED = [
    {"name": "body", "mesh": 0, "translation": [-16, 8, 0], "rotation": [0, 0, 0.5**0.5, 0.5**0.5], "children": [1]},
    {"name": "arm", "mesh": 0, "translation": [0, -16, 0], "scale": [-1, 1, 0], "children": [2]},
    {"name": "hand", "mesh": 0, "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 16, -16, 0, 1]},
]


def test_nested_turned_and_mirrored_nodes_keep_their_places_and_share_their_picture(app, eye, square):
    root = app.scene.load_object(square(nodes=[NESTED[0], NESTED[1] | {"scale": [-1, 1, 1]}, NESTED[2]]))
    mirrored = np.rot90(CORNERS[:, ::-1])
    check(app, (8, 8, np.rot90(CORNERS)), (24, 8, mirrored), (40, 24, mirrored))
    assert_allclose(tuple(root.find_child("body/arm/hand").transform.world_position), (16, -8, 0), atol=1e-4)
    assert len({shown.texture for shown in root.get_components_in_children(MeshRenderer)}) == 1


@pytest.mark.parametrize(("scale", "hand"), [([-1, 1, 1], (40, 24)), ([1, 1, 0], (40, -8))])
@pytest.mark.parametrize("as_one", [False, True])
def test_mirrored_and_flattened_nodes_are_lit_from_the_front(app, eye, square, as_one, scale, hand):
    eye.add_component(Light(ambient="black"))
    path = square(painted(1, 0, 0, 1), nodes=[NESTED[0], NESTED[1] | {"scale": scale}, NESTED[2]])
    if as_one:
        app.scene.create_object().add_component(MeshRenderer(mesh=Mesh.load(path)))
    else:
        app.scene.load_object(path)
    check(app, (8, 8, RED), (24, 8, RED), (*hand, RED))


def test_any_matrix_is_kept(app, square):
    for linear in np.random.default_rng(0).normal(size=(8, 3, 3)):
        matrix = np.eye(4)
        matrix[:3, :3] = linear
        root = app.scene.load_object(square({}, nodes=[{"mesh": 0, "matrix": matrix.ravel().tolist()}]))
        assert_allclose(root.get_component_in_children(MeshRenderer).transform.matrix.to_list(), matrix, atol=1e-5)


@pytest.mark.parametrize("both", [False, True])
def test_only_a_double_sided_material_shows_its_back(app, eye, square, both):
    app.scene.load_object(square(textured(doubleSided=both))).transform.rotate(y=180)
    check(app, (24, 16, CORNERS[:, ::-1] * both))


OBJ = """# Made by hand
mtllib two looks.mtl
o left one
v -24 -8 0\nv -8 -8 0\nv -8 8 0\nv -24 8 0
vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1
usemtl picture
f -4/-4 -3/-3 -2/-2 -1/-1
o right
\tv\t8 -8 0 1 1 0\nv 24 -8 0 1 1 0\nv 24 8 0 1 1 0\nv 8 8 0 1 1 0
usemtl gläss
f -4 -3 -2
f 5 7 8
"""
MTL = "newmtl picture\nmap_Kd -o 0.5 0 0 C:\\art\\four cölours.png\nnewmtl gläss\nKd 0.2159 1 1\nd 0.5\n"


@pytest.mark.parametrize(("heading", "encoding", "red"), [("", "utf-8-sig", 28), ("# Blender 4\n", "cp1252", 64)])
def test_an_obj_file_keeps_its_objects_and_materials(app, eye, square, tmp_path, heading, encoding, red):
    (tmp_path / "a.obj").write_text(OBJ, encoding, newline="\r\n")
    (tmp_path / "two looks.mtl").write_text(heading + MTL, encoding, newline="\r\n")
    assert [child.name for child in app.scene.load_object(tmp_path / "a.obj").children] == ["left one", "right"]
    check(app, (8, 16, [[GREEN, RED], [BLACK, BLUE]]), (40, 16, (red, 128, 0)))
    (tmp_path / "two looks.mtl").unlink()
    with pytest.raises(InputError, match=r"a\.obj cannot be loaded.*two looks\.mtl cannot be read"):
        Mesh.load(tmp_path / "a.obj")


def test_one_warning_names_all_that_is_left_out(app, square):
    path = square(
        textured(normalTexture={"index": 0}),
        {"targets": [{"POSITION": 0}]},
        skins=[{"joints": [0]}],
        extensionsUsed=["KHR_lights_punctual", "KHR_texture_transform"],
    )
    with pytest.warns(FramefitWarning, match=r": KHR_lights_punctual, morph targets, normal maps, skins\.$") as caught:
        app.scene.load_object(path)
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(FramefitWarning, match="skins, textures and transparency in one Mesh") as caught:
        Mesh.load(path)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": [{"uri": "https://example.invalid/a.png"}]}, "names the address https://example.invalid"),
        ({"images": [{"uri": "//example.invalid/share/a.png"}]}, r"^(?!.*example).*a\.png cannot be read"),
        ({"images": [{"uri": "square.gltf"}]}, "picture 0 .* is not one of these: PNG"),
        ({"buffers": [{"uri": "../a.bin", "byteLength": 4}]}, "outside its folder"),
        ({"buffers": [{"uri": "lost.bin", "byteLength": 4}]}, r"lost\.bin cannot be read"),
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "needs KHR_draco_mesh_compression"),
        ({"nodes": [{"children": [1]}, {"children": [0]}]}, "lies inside itself"),
        ({"nodes": [{"mesh": -1}]}, "meshes have no number -1"),
        ({"nodes": [{"mesh": 0, "scale": [1, float("nan"), 1]}]}, "not finite"),
        ({"nodes": [{}]}, "has no triangles"),
        ({"accessors": [{"count": 10**10}] * 4}, "at most 16,000,000 triangles"),
        ({"accessors": [{"count": 3, "sparse": {}}] * 4}, "sparse accessors"),
        ({"asset": {"version": "1.0"}}, "only version 2"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_and_adds_nothing(app, square, changes, message):
    with pytest.raises(InputError, match=message) as caught:
        app.scene.load_object(square(**changes))
    assert "square.gltf cannot be loaded" in str(caught.value)
    assert app.scene.find_objects() == []


def test_a_huge_file_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "huge.glb").open("wb") as file:
        file.write(b"glTF")
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="over the limit of 1 GiB"):
        Mesh.load(tmp_path / "huge.glb")


@pytest.mark.parametrize("suffix", [".gltf", ".glb", ".obj"])
def test_damage_gives_only_clear_errors(app, square, tmp_path, suffix):
    (tmp_path / "two looks.mtl").write_text(MTL, "utf-8")
    good = {
        ".gltf": square().read_bytes(),
        ".glb": trimesh.load(square()).export(file_type="glb"),
        ".obj": OBJ.encode(),
    }
    rng, refused, path = np.random.default_rng(0), 0, tmp_path / f"damaged{suffix}"
    for number in range(60):
        data = bytearray(good[suffix])
        for place in rng.integers(len(data), size=2):
            data[place] = rng.choice(list(b"0179-e \xff"))
        path.write_bytes(data if number % 4 else data[: rng.integers(len(data))])
        try:
            with warnings.catch_warnings(action="ignore", category=FramefitWarning):
                app.scene.load_object(path)
        except InputError as error:
            assert path.name in str(error)
            refused += 1
    assert 10 < refused < 60


def test_a_scene_file_loads_an_object_and_a_mesh(app, eye, square, tmp_path):
    square(painted(0, 1, 0, 1)).rename(tmp_path / "green.gltf")
    square()
    (tmp_path / "scene.toml").write_text("""version = 1
        objects.a = { load = "square.gltf", position = [-16, 0, 0] }
        objects.b = { MeshRenderer = { mesh = "green.gltf" }, position = [16, 0, 0] }""")
    load_scene(app, tmp_path / "scene.toml")
    check(app, (8, 16, CORNERS), (40, 16, GREEN))


@pytest.mark.parametrize(
    ("outline", "area"),
    [
        ([(0, 0), (2, 1), (4, 0), (2, 3)], 4),
        ([(0, 0), (3, 0), (3, 1), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)], 7),
        ([(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)], 8),  # It has a hole.
    ],
)
def test_a_concave_face_of_an_obj_file_is_covered_once(tmp_path, outline, area):
    for start in range(len(outline)):
        for side in 1, -1:
            corners = (outline[start:] + outline[:start])[::side]
            face = " ".join(f"{index + 1}/{index + 1}" for index in range(len(corners)))
            (path := tmp_path / "a.obj").write_text(
                "".join(f"v {y} 0 {x}\nvt {x} {y}\n" for x, y in corners) + f"f {face}"
            )
            with reading(path) as contents:
                (part,) = contents.nodes[0].parts
            a, b, c = part.triangles.transpose(1, 0, 2)
            areas = side * np.cross(b - a, c - a)[:, 1] / 2
            assert areas.min() >= 0 and areas.sum() == area
            assert_allclose(part.uvs, part.triangles[..., [2, 0]])


def test_faces_of_an_obj_file_whose_corners_average_four_are_not_read_as_quads(tmp_path):
    corners = "v 0 0 0\nv 2 0 0\nv 2 2 0\nv 0 2 0\nv 1 3 0\n"
    for faces in permutations(["f 1 2 3 4\n", "f 1 2 3\n", "f 1 2 3 5 4\n"]):
        (path := tmp_path / "a.obj").write_text(corners + "".join(faces))
        with reading(path) as contents:
            a, b, c = contents.nodes[0].parts[0].triangles.transpose(1, 0, 2)
        assert np.abs(np.cross(b - a, c - a)).sum() / 2 == 4 + 2 + 5
