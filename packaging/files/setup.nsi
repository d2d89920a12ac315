; Installs for the current user, without administrator rights. /S is silent; /D=DIRECTORY sets the target.
Target amd64-unicode
!ifdef FAST
    SetCompressor zlib
!else
    SetCompressor /SOLID lzma
    SetCompressorDictSize 64
!endif
Name "mammoview"
OutFile "${OUT}"
RequestExecutionLevel user
ManifestDPIAware true
InstallDir "$LOCALAPPDATA\Programs\mammoview"

!define UNINSTALL "Software\Microsoft\Windows\CurrentVersion\Uninstall\mammoview"
!define CLASSES "Software\Classes"
InstallDirRegKey HKCU "${UNINSTALL}" InstallLocation

!include MUI2.nsh
!include LogicLib.nsh
!include Win\COM.nsh
!include Win\Propkey.nsh
!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_WELCOMEPAGE_TEXT "This installs mammoview ${VERSION} for you alone. Your libraries are not touched.$\r$\n$\r$\nIt is for research and teaching. It is not a medical device, and not for diagnosis."
!define MUI_FINISHPAGE_RUN "$INSTDIR\mammoview.exe"
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; Removes only what setup put there, so that anything else in the directory survives.
!macro RemoveProgram
    ${If} ${FileExists} "$INSTDIR\runtime\python3.dll"
        ; Windows does not let a library be opened for writing while it is in use.
        ClearErrors
        FileOpen $0 "$INSTDIR\runtime\${PYTHON_DLL}" a
        ${If} ${Errors}
            MessageBox MB_ICONSTOP "Close mammoview, then try again." /SD IDOK
            SetErrorLevel 2
            Abort
        ${EndIf}
        FileClose $0
    ${EndIf}
    RMDir /r "$INSTDIR\runtime"
    RMDir /r "$INSTDIR\licences"
    Delete "$INSTDIR\bin\mammoview.cmd"
    RMDir "$INSTDIR\bin"
    Delete "$INSTDIR\mammoview.exe"
!macroend

; Without the id that the window gives itself, a pinned shortcut and the window get a taskbar button each.
!macro SetAppId SHORTCUT
    !insertmacro ComHlpr_CreateInProcInstance ${CLSID_ShellLink} ${IID_IPersistFile} r0 ""
    ${If} $0 P<> 0
        StrCpy $5 "${SHORTCUT}"
        ${IPersistFile::Load} $0 '(r5, ${STGM_READWRITE})'
        ${IUnknown::QueryInterface} $0 '("${IID_IPropertyStore}", .r1)'
        ${If} $1 P<> 0
            System::Call '*${SYSSTRUCT_PROPERTYKEY}(${PKEY_AppUserModel_ID}) p .r2'
            ; A PROPVARIANT of 64-bit Windows.
            System::Alloc 24
            Pop $3
            System::Call 'shlwapi::SHStrDupW(w "${APP_ID}", *p .r4)'
            ${V_SetPointer} $3 ${VT_LPWSTR} r4
            ${IPropertyStore::SetValue} $1 '($2, $3)'
            ${IPropertyStore::Commit} $1 ""
            ${IPersistFile::Save} $0 '(r5, 1)'
            !insertmacro PropVariantClear $3
            System::Free $2
            System::Free $3
            ${IUnknown::Release} $1 ""
        ${EndIf}
        ${IUnknown::Release} $0 ""
    ${EndIf}
!macroend

Section
    ${If} ${FileExists} "$INSTDIR\mammoview.exe"
        !insertmacro RemoveProgram
    ${ElseIf} ${FileExists} "$INSTDIR\runtime\*.*"
    ${OrIf} ${FileExists} "$INSTDIR\licences\*.*"
        MessageBox MB_ICONSTOP "$INSTDIR holds another program. Choose an empty folder." /SD IDOK
        SetErrorLevel 2
        Abort
    ${EndIf}
    SetOutPath "$INSTDIR"
    ; First, so that a setup that was interrupted is recognised and replaced.
    File "${APP}/mammoview.exe"
    File /r /x mammoview.exe "${APP}/*"
    WriteUninstaller "$INSTDIR\uninstall.exe"
    SetOutPath "$PROFILE"
    CreateShortcut "$SMPROGRAMS\mammoview.lnk" "$INSTDIR\mammoview.exe"
    !insertmacro SetAppId "$SMPROGRAMS\mammoview.lnk"

    ; Offered under "Open with"; the default program for DICOM stays as it is.
    WriteRegStr HKCU "${CLASSES}\mammoview.dicom" "" "DICOM image"
    WriteRegStr HKCU "${CLASSES}\mammoview.dicom" AppUserModelID "${APP_ID}"
    WriteRegStr HKCU "${CLASSES}\mammoview.dicom\shell\open\command" "" '"$INSTDIR\mammoview.exe" "%1"'
    WriteRegStr HKCU "${CLASSES}\.dcm\OpenWithProgids" "mammoview.dicom" ""

    WriteRegStr HKCU "${UNINSTALL}" DisplayName "mammoview"
    WriteRegStr HKCU "${UNINSTALL}" DisplayVersion "${VERSION}"
    WriteRegStr HKCU "${UNINSTALL}" DisplayIcon "$INSTDIR\mammoview.exe"
    WriteRegStr HKCU "${UNINSTALL}" InstallLocation "$INSTDIR"
    WriteRegStr HKCU "${UNINSTALL}" UninstallString '"$INSTDIR\uninstall.exe"'
    WriteRegStr HKCU "${UNINSTALL}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
    WriteRegDWORD HKCU "${UNINSTALL}" EstimatedSize ${KILOBYTES}
    WriteRegDWORD HKCU "${UNINSTALL}" NoModify 1
    WriteRegDWORD HKCU "${UNINSTALL}" NoRepair 1
SectionEnd

Section Uninstall
    !insertmacro RemoveProgram
    Delete "$INSTDIR\uninstall.exe"
    RMDir "$INSTDIR"
    Delete "$SMPROGRAMS\mammoview.lnk"
    DeleteRegKey HKCU "${CLASSES}\mammoview.dicom"
    DeleteRegValue HKCU "${CLASSES}\.dcm\OpenWithProgids" "mammoview.dicom"
    DeleteRegKey HKCU "${UNINSTALL}"
SectionEnd
