"""Locates Chromium for the browser tests. As a script, installs Chromium if none is found."""

import os
import shutil
import subprocess
import sys

from playwright.sync_api import sync_playwright

EXECUTABLE_NAMES = "chromium", "chromium-browser", "google-chrome", "google-chrome-stable"
MACOS_CHROME_PATH = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
INSTALL_COMMANDS = {
    "apt-get": ["apt-get update -qq", "apt-get install -y -qq chromium fonts-dejavu-core"],
    "dnf": ["dnf install -y chromium"],
    "pacman": ["pacman -S --noconfirm chromium"],
    "brew": ["brew install --cask google-chrome"],
}


def find_chromium(playwright):
    """Return the path of a Chromium or Chrome executable, or None."""
    candidates = *EXECUTABLE_NAMES, MACOS_CHROME_PATH, playwright.chromium.executable_path
    return next(filter(None, map(shutil.which, candidates)), None)


def iter_install_commands():
    """Yield the list of commands for each available installer, in order of preference."""
    yield [[sys.executable, "-m", "playwright", "install", "chromium"]]
    for manager, commands in INSTALL_COMMANDS.items():
        if shutil.which(manager):
            sudo = [] if os.geteuid() == 0 or manager == "brew" else ["sudo"]
            yield [[*sudo, *command.split()] for command in commands]


def main():
    with sync_playwright() as playwright:
        installers = iter_install_commands()
        while not (browser := find_chromium(playwright)):
            if not (commands := next(installers, None)):
                sys.exit("Cannot install Chromium. To skip its tests, run: pytest -m 'not browser'")
            for command in commands:
                print("The tests need Chromium. Trying:", *command, flush=True)
                subprocess.run(command)
    print("The browser tests use", browser)


if __name__ == "__main__":
    main()
