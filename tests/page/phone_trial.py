"""phone_trial.py FOLDER MODEL: a line PC and a phone, each in a network namespace, with a cable between them.

Run it in a namespace of its own, which becomes the line PC's. FOLDER/frames holds two stained parts.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette
from playwright.sync_api import expect

from tests.rig.browser import PHONE, check_screen, chromium
from tests.rig.processes import Daemon, Program, free_port, is_listening, wait_for

TOKEN = "0123456789abcdef"
PC_ADDRESS, PHONE_ADDRESS = "10.9.0.1", "10.9.0.2"
URL = f"http://{PC_ADDRESS}:9464/"
MARIONETTE_PORT = 2828


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def be_the_line_pc(folder, model):
    ip("link set lo up")
    ip("link add pc type veth peer name phone")
    ip(f"address add {PC_ADDRESS}/24 dev pc")
    ip("link set pc up")
    (folder / "token").write_text(TOKEN)
    stations, http = (
        {"cap": {"source": "frames", "model": model}},
        {"listen": f"{PC_ADDRESS}:9464", "token_file": "token"},
    )
    with Daemon(folder, free_port(), stations, http=http).start():
        command = ["unshare", "--net", sys.executable, "-m", "tests.page.phone_trial", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as phone:
            phone.stdout.readline()
            ip(f"link set phone netns {phone.pid}")
    sys.exit(phone.returncode)


def be_the_phone(folder):
    print("in a namespace of its own", flush=True)
    sys.stdin.read()  # until the cable is there
    ip("link set lo up")
    ip(f"address add {PHONE_ADDRESS}/24 dev phone")
    ip("link set phone up")
    in_chromium(folder)
    in_firefox(folder)


def in_chromium(folder):
    expect.set_options(timeout=15_000)
    with chromium() as browser:
        page = browser.new_page(viewport=PHONE, has_touch=True)
        page.goto(f"{URL}#/part?id=1")
        page.get_by_label("This line needs its token").fill("a wrong one")
        page.get_by_role("button", name="Open").tap()
        expect(page.get_by_role("alert")).to_have_text("That token is wrong")
        check_screen(page, folder / "login")
        page.get_by_label("This line needs its token").fill(f" {TOKEN} ")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="✔ Good").tap()
        expect(page.get_by_role("heading", level=1)).to_have_text("✖ FAIL 0 marked good")


def in_firefox(folder):
    (profile := folder / "firefox").mkdir()
    with Program() as program:
        command = [shutil.which("firefox-esr"), "--headless", "--marionette", "--profile", profile]
        program.launch(command, folder / "firefox.log", env={"HOME": str(profile)})
        wait_for(lambda: is_listening(MARIONETTE_PORT), 60)
        firefox = Marionette(port=MARIONETTE_PORT)
        firefox.start_session()
        firefox.timeout.implicit = 20

        def element(path):
            return firefox.find_element(By.XPATH, path)

        firefox.navigate(URL)
        element("//input[@name='token']").send_keys(TOKEN)
        element("//button[.='Open']").click()
        element("//a[@class='card']").click()
        element("//*[@aria-label='Scores']")
        element("//a[.='Review this part']").click()
        element("//*[@aria-label='This part']")
        element("//button[@aria-label='Zoom in']").click()
        element("//button[contains(., 'stain') and @aria-disabled='false']").click()
        Wait(firefox, 20).until(lambda _: "is marked defective: stain" in element("//*[@role='status']").text)
        (folder / "firefox.png").write_bytes(firefox.screenshot(format="binary"))
        firefox.go_back()
        element("//h2[@id='last-reject']")
        program.stop()


if __name__ == "__main__":
    if len(sys.argv) == 3:
        be_the_line_pc(Path(sys.argv[1]), sys.argv[2])
    else:
        be_the_phone(Path(sys.argv[1]))
