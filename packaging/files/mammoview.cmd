@echo off
setlocal
set ORT_DISABLE_TELEMETRY=1
"%~dp0..\runtime\python.exe" -I -X utf8 -m mammoview %*
