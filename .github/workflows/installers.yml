name: Installers

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: linux, runner: ubuntu-24.04 }
          - { target: windows, runner: ubuntu-24.04 }
          - { target: macos, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - if: matrix.target == 'windows'
        run: sudo apt-get update && sudo apt-get install -y nsis
      - run: python packaging/build.py ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*
          compression-level: 0

  # Each installer is tried on a machine that did not build it, even if another's build failed.
  try-linux:
    needs: build
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: linux
          path: dist
      - run: sudo apt-get update && sudo apt-get install -y debian-archive-keyring debootstrap imagemagick xdotool xvfb
      - run: sudo packaging/prove_deb.sh dist/*.deb results
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: linux-results
          path: results

  try-windows:
    needs: build
    if: ${{ !cancelled() }}
    runs-on: windows-2022
    timeout-minutes: 30
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: windows
      - name: Install, self-test, open the window, uninstall
        shell: pwsh
        run: |
          $app = "$env:LOCALAPPDATA\Programs\mammoview"
          Start-Process (Get-Item *-setup.exe).FullName -ArgumentList /S -Wait
          & "$app\bin\mammoview.cmd" --self-test
          if ($LASTEXITCODE) { throw "The self-test failed" }
          Start-Process "$app\mammoview.exe" -ArgumentList --demo
          Start-Sleep 60
          $started = Get-Process pythonw | Where-Object Path -Like "$app\*"
          if (-not ($started | Where-Object MainWindowTitle -Like "*mammoview*")) { throw "No window opened" }
          $started | Stop-Process -Force -PassThru | Wait-Process
          Start-Process "$app\uninstall.exe" -ArgumentList /S -Wait
          if (Test-Path "$app\runtime") { throw "The program was not removed" }

  try-macos:
    needs: build
    if: ${{ !cancelled() }}
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: macos
      - name: Install, self-test, open the window
        run: |
          hdiutil attach ./*.dmg -mountpoint volume
          ditto volume/mammoview.app /Applications/mammoview.app
          /Applications/mammoview.app/Contents/MacOS/mammoview --self-test
          /Applications/mammoview.app/Contents/MacOS/mammoview --demo &
          sleep 60
          kill $!
