#ENC[AES256_GCM,data:G3siQaZg2x6x4VKnTQ==,iv:O3MUWETszS3vY0P36zlBsu3QDTlKdcyeRMA6NylRvzw=,tag:nvud7g8wzG1vt2LhwPhLOw==,type:comment]
user: ENC[AES256_GCM,data:wp12W8I=,iv:wY4znGI0cp9D3fwZ9/upvOGNhkBVYa6ueLevZ/I8+6Q=,tag:yxdSf8kiqwlWfyMCdEtK6A==,type:str]
mode: ENC[AES256_GCM,data:Xjg=,iv:SNUp6f/7KJNt8q/Wg5RAv749TtM84TIM6i51OXoOsP4=,tag:6knQq1nvgDe5QnqQ50+geQ==,type:str]
hosts:
    - ENC[AES256_GCM,data:c9Lsp37iZuddkQ==,iv:Py3Sfzvb7xhh/vs1IUqEDiMGjM1D5eEvfavTNUC0jYg=,tag:L6cRH59tFAxTnvRPIf8ouw==,type:comment]
    - ENC[AES256_GCM,data:rsILesCp,iv:VVdcB5SELnwAnQNG+IjryApSpDlPp6EgYBto/p10cI0=,tag:Xmq5amkg75nCvtDqphV5Gg==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBTVk1xdS8wSkR6eUtlblFQ
            TzN0dnFVOTRONUNlVndXRFJjMVJKVUcyakQwCnRsRjhwRVM1YTB3aXk2UmVjM0FS
            NHhIMjhiZWRmQzgzaUYwRnhKOTIySGsKLS0tIDdndzJsNlhPRWZuL0psREYrZFlF
            aTRCL0NGQlQzWVgvSXI3UDdyaWhzMHcK6zT5iJNS+fjArnTgg7iWB2H9aTPQV4IA
            XGmkpL6KeK9YCn39hdyAU/lTxDZz23PpTL/VkQQJrOD1DqyxJlLitg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1n9n55dvn7vfkrfa8jsxjt5fc4gpj0t4ddqxwuc4vx6k8denqa3yq83dyk3
    lastmodified: "2026-12-30T04:51:54Z"
    mac: ENC[AES256_GCM,data:SFHgHgCq0TwJGf/TxgBUPtCSENZ3t17dWgrDQs2/5OMWVgYGd3I6RCcgFcerjgIKoQsdYga1ikEdIClv0Pg1Z8BmWLwOqYnAsO41BwVimIuUu/KhLMvrqFvsER5XgL8aiutF3DkWisXBw5Tg5or8hxOZmkNknPVgY/vTFiQxgUk=,iv:mi7zWpuOpS3jti4/wBwG14U/GrqAGGI+0EGmhyAq8JM=,tag:sC5doDfnGgBS5SXmS/s00g==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
