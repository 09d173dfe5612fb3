import base64
import io
import sys
from contextlib import suppress

import pytest

from onbeat.environment import ScenarioBuilder, Simulation, simulate
from onbeat.environment.file_content import FileContent
from onbeat.environment.simulation.conditions import Conditions
from onbeat.protocols.errors import InputError, ToolError
from onbeat.protocols.events import Fault


def tree(*documents):
    folders = [{"name": "Documents", "children": list(documents)}, {"name": "Downloads", "children": []}]
    return {"files": {"name": "/", "type": "directory", "children": folders}}


NOTES = {"name": "notes.txt", "text": "one\ntwo\nthree"}
OUTSIDE = {"name": "report.txt", "type": "file", "real_path": "demo_filesystem/Documents/report.txt", "children": []}
CHAT = {"mode": "PHONE_NUMBER", "current_user_id": "+1"}


def test_folders_are_made_moved_and_removed(make_device):
    device = make_device(Files=tree(NOTES))
    device("Files.mkdir", path="~/old/2024")
    device("Files.mv", path1="Documents", path2="/home/userhome/old")
    assert device("Files.tree", path="~/old") == "old\n├── 2024\n└── Documents\n    └── notes.txt\n"
    assert device("Files.info", path="~/old/2024/../Documents/notes.txt")["size"] == 13
    with pytest.raises(ToolError, match="into itself"):
        device("Files.mv", path1="home", path2="~/old")
    with pytest.raises(ToolError, match="Set recursive"):
        device("Files.rm", path="home")
    device("Files.rm", path="home", recursive=True)
    assert device("Files.ls") == ["/Downloads"]


def test_attachments_travel_between_files_emails_and_messages(make_device):
    device = make_device(Files=tree(NOTES), Emails={}, Messages=CHAT)
    sent = device("Emails.send_email", recipients=["bo@x.se"], attachment_paths=["Documents/notes.txt"])
    device("Files.rm", path="Documents/notes.txt")
    forwarded = device("Emails.forward_email", email_id=sent, recipients=["chen@x.se"], folder_name="SENT")
    assert device("Emails.get_email_by_id", email_id=forwarded, folder_name="SENT")["attachments"] == ["notes.txt"]
    [saved] = device("Emails.download_attachments", email_id=forwarded, folder_name="SENT")
    chat = {"conversation_id": device("Messages.send_message", user_id="+2", attachment_path=saved)}
    [message] = device("Messages.read_conversation", **chat)["messages"]
    path = device("Messages.download_attachment", **chat, message_id=message["message_id"], download_path="Documents")
    assert device("Files.cat", path=path) == NOTES["text"]
    stored = device.state("Emails")["folders"]["SENT"]["emails"][0]["attachments"]
    assert base64.b64decode(stored["notes.txt"]).decode() == NOTES["text"]


def test_no_path_reaches_the_hosts_disk(make_device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (private := tmp_path / "private.txt").write_text("the host's")
    device = make_device(Files=tree(), Emails={}, Messages=CHAT, files=FileContent(tmp_path))
    for path in (str(private), "private.txt", f"../{tmp_path.name}/private.txt"):
        for tool, args in [
            ("Files.cat", {"path": path}),
            ("Files.rm", {"path": path}),
            ("Emails.send_email", {"attachment_paths": [path]}),
            ("Messages.send_message", {"user_id": "+2", "attachment_path": path}),
        ]:
            with pytest.raises(ToolError, match=r"does not exist|outside"):
                device(tool, **args)
    device("Files.open", path="private.txt", mode="w")
    device("Files.mkdir", path=str(tmp_path / "made"))
    assert (list(tmp_path.iterdir()), private.read_text()) == ([private], "the host's")


@pytest.mark.parametrize("name", ["..", "../private.txt", "/private.txt", "", "a\0", "notes.txt"])
def test_a_scenario_cannot_name_a_file_outside_its_tree(make_device, name):
    with pytest.raises(InputError, match="in /Documents must be a plain name"):
        make_device(Files=tree(NOTES, {"name": name, "type": "file"}))


@pytest.mark.parametrize("inner", ["", "demo_filesystem"])
def test_content_comes_from_a_folder_and_follows_a_move(make_device, tmp_path, inner):
    (tmp_path / inner / "Documents").mkdir(parents=True)
    (tmp_path / inner / "Documents/report.txt").write_text("Åsa", encoding="utf-16")
    device = make_device(Files=tree(OUTSIDE), files=FileContent(tmp_path))
    device("Files.mv", path1="Documents", path2="Archive")
    assert device("Files.cat", path="Archive/report.txt") == "Åsa"


@pytest.mark.parametrize("link", ["Documents", "Documents/report.txt"])
def test_a_link_out_of_the_content_folder_is_not_followed(make_device, tmp_path, link):
    (tmp_path / "private/Documents").mkdir(parents=True)
    (tmp_path / "private/Documents/report.txt").write_text("the host's")
    (tmp_path / "content" / link).parent.mkdir(parents=True)
    (tmp_path / "content" / link).symlink_to(tmp_path / "private" / link)
    with pytest.raises(InputError, match="leads out of"):
        make_device(Files=tree(OUTSIDE), files=FileContent(tmp_path / "content"))(
            "Files.cat", path="Documents/report.txt"
        )


def test_missing_content_is_our_error_once_it_is_read(make_device, tmp_path):
    device = make_device(Files=tree(OUTSIDE), Emails={}, files=FileContent(tmp_path))
    sent = device("Emails.send_email", attachment_paths=["Documents/report.txt"])
    [path] = device("Emails.download_attachments", email_id=sent, folder_name="SENT")
    for tool, args in [("cat", {"path": path}), ("info", {"path": path}), ("read_document", {"file_path": path})]:
        with pytest.raises(InputError, match=r"/Documents/report\.txt is not available.*--files"):
            device(f"Files.{tool}", **args)
    with pytest.raises(InputError, match="no such folder"):
        FileContent(tmp_path / "nowhere")


@pytest.fixture
def read_document(make_device):
    def read(name, data, **args):
        device = make_device(Files=tree({"name": name, "base64": base64.b64encode(data).decode()}))
        return device("Files.read_document", file_path=f"Documents/{name}", **args)

    return read


def saved(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_text_is_cut_and_says_so(read_document):
    assert read_document("a.csv", b"1\r\n2\r\n3", max_lines=2) == "1\n2\n\n[These are the first 2 of 3 lines.]"
    assert read_document("a.csv", b"1\r\n2\r\n3", max_lines=0) == "1\n2\n3"


def test_html(read_document):
    assert read_document("a.html", b"<h1>Rent</h1><script>x()</script><p>Due</p>") == "# Rent\n\nDue"


def test_word(read_document):
    document = pytest.importorskip("docx").Document()
    document.add_paragraph("Lease")
    document.add_table(1, 2).cell(0, 1).text = "900"
    assert read_document("a.DOCX", saved(document)) == "Lease\n|  | 900 |"


def test_excel(read_document):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Rent", 900])
    book.create_sheet("Later").append([0])
    assert read_document("a.xlsx", saved(book)) == "## Sheet\n| Rent | 900 |\n## Later\n| 0 |"


def test_powerpoint(read_document):
    deck = pytest.importorskip("pptx").Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = "Plan", "Speak up"
    assert read_document("a.pptx", saved(deck)) == "## Slide 1\nPlan\nNotes: Speak up"


def test_pdf(read_document):
    pypdf = pytest.importorskip("pypdf")
    name, dictionary = pypdf.generic.NameObject, pypdf.generic.DictionaryObject
    writer, text = pypdf.PdfWriter(), pypdf.generic.DecodedStreamObject()
    page = writer.add_blank_page(200, 200)
    font = dictionary({name("/Subtype"): name("/Type1"), name("/BaseFont"): name("/Helvetica")})
    page[name("/Resources")] = dictionary({name("/Font"): dictionary({name("/F"): font})})
    text.set_data(b"BT /F 12 Tf 20 100 Td (Total: 42) Tj ET")
    page.replace_contents(text)
    writer.write(buffer := io.BytesIO())
    assert read_document("a.pdf", buffer.getvalue()) == "Total: 42"


@pytest.mark.parametrize(
    ("name", "data"), [("a.pdf", b"%PDF-1"), ("a.xlsx", b"PK"), ("a.png", b"\x89\0"), ("a.txt", b"")]
)
def test_an_unreadable_document_is_the_agents_problem(read_document, name, data):
    with pytest.raises(ToolError, match=name):
        read_document(name, data)


def test_a_missing_extra_is_ours_and_gives_the_install_command(read_document, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(InputError, match=r"pip install .*documents"):
        read_document("a.pdf", b"%PDF-1")


def test_an_agent_that_reads_missing_content_leaves_a_fault_of_ours_in_the_trace(tmp_path):
    steps = ScenarioBuilder("missing")
    steps.app("Files", state=tree(OUTSIDE))
    steps.user("What does the report say?")
    steps.reply()
    scenario = steps.build()

    async def agent(world):
        with suppress(ToolError):
            await world.call("Files__cat", {"path": "Documents/report.txt"})

    simulation = Simulation(scenario, conditions=Conditions(files=tmp_path))
    simulate(lambda: simulation.run(agent), start=scenario.start_time)
    assert any("report.txt is not available" in str(event) for event in simulation.events if isinstance(event, Fault))
